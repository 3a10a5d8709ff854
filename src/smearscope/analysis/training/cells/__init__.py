"""Trains the models that outline and classify blood cells."""
