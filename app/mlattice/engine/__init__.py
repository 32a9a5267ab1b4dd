"""The steps from a request to a reply, which `mlattice.predictor` runs in order."""
