"""Drives a microscope through the Micro-Manager core. Callers use `microscope.Microscope`."""
