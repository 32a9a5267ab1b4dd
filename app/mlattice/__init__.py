"""mlattice: a crystal's unit cell from its formula."""

__version__ = "1.0.0"
