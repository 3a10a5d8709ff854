"""Runs a scan. It reaches devices through `Microscope`, and assays through `SlideReader`."""
