from recognition.cli.main import main

main()
