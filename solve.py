"""The same as `cubejax solve`; see --help."""

from cubejax.cli import main

if __name__ == "__main__":
    main("solve")
