"""`python -m mlattice` is the `mlattice` command."""

from mlattice.cli.main import main

if __name__ == "__main__":  # worker processes import this module too
    raise SystemExit(main())
