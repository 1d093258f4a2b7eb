from tvmrepro.cli.app import main

main()
