"""Retrain the classifier of blood cells on signed slides, and put the result in use."""
