from ctsdask.cli import main

main()
