from cubejax.cli import main

main()
