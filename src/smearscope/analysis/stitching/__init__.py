"""Joins overlapping tiles into one map of the slide."""
