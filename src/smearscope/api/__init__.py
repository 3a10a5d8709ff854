"""Implements the Python interface, which the commands call too. Import it from `smearscope`."""
