"""`python -m smearscope`."""

from smearscope.scope.cli import main

if __name__ == "__main__":
    main()
