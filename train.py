"""The same as `cubejax train`; see --help."""

from cubejax.cli import main

if __name__ == "__main__":
    main("train")
