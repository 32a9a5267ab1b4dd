"""Formulas: from the text that people type to counts of atoms."""
