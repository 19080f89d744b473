from lymphplanner.cli.main import main

main()
