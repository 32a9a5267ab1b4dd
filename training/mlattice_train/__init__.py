"""Offline work: tables, fits and scores. It imports `app`, never the reverse."""
