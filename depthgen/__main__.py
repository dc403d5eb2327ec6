from depthgen.cli.main import main

main()
