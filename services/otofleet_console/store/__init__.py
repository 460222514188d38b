"""The database: its tables, transactions, migrations and backups."""
