"""Connecting a microscope in the browser, and the `calibrate` and `doctor` commands."""
