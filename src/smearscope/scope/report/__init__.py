"""Writes the provisional report that is stored with each scan."""
