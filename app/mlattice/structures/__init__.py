"""Whole crystal structures: atoms placed by a structure type, checked, and written as files."""
