"""Writes scans and reviewed objects in the formats that other programs read."""
