"""`python -m mlattice_train` is the `mlattice-train` command."""

from mlattice_train.cli import main

if __name__ == "__main__":  # worker processes import this module too
    raise SystemExit(main())
