"""Signed results as laboratory systems take them."""
