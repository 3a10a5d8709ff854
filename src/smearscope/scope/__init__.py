"""Runs the instrument, which owns one microscope and writes scan folders."""
