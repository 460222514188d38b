from otofleet_cli.main import main

main()
