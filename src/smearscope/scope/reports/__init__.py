"""Documents made from a stored scan."""
