"""`python -m smearscope`."""

from smearscope.cli import main

if __name__ == "__main__":
    main()
