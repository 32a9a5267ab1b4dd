"""The steps from a request to a reply, which `app.predictor` runs in order."""
