"""The HTTP skin over `Predictor`."""
