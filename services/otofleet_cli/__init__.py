"""The `otofleet` command."""
