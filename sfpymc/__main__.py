"""`python -m sfpymc` is the `sfpymc` command."""

from sfpymc.cli import main

if __name__ == "__main__":
    main()
