"""Training the blood-cell models."""
