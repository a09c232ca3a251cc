from icewake.cli.main import main

main()
