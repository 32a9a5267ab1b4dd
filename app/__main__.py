"""`python -m app` is the `mlattice` command."""

from app.cli.main import main

if __name__ == "__main__":  # worker processes import this module too
    raise SystemExit(main())
