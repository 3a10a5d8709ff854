"""Simulates a microscope: its slides, its optics and its Micro-Manager devices."""
