"""Reads many slides from a worklist, and can resume after a stop at any moment."""
