"""Input for structure-prediction codes: `seeds` decides what to give, and `codes` writes it."""
