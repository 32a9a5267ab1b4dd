"""The `mlattice` command. Its modules import the science late, so that `--help` is instant."""
