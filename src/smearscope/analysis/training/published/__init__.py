"""Training and validating the three published detectors."""
