from advopt.cli import main

main()
