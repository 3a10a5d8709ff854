"""Train and validate the three published detectors."""
