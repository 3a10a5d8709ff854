"""Reads and writes scan folders, which are all that the instrument and laboratory share on disk."""
