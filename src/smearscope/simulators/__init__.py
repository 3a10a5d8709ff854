"""Slides, optics and Micro-Manager devices that stand in for a microscope."""
