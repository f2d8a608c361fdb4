from offeval.cli import main

main()
