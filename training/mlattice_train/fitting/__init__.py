"""From a table of cells to a model version."""
