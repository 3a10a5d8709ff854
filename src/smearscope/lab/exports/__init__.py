"""Writing scans and reviewed objects for other programs."""
