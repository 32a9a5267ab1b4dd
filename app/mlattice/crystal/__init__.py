"""Crystallography: crystal systems, space groups and cell geometry."""
