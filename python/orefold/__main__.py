from orefold._cli import main

main()
