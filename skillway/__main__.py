from skillway.cli.main import main

main()
