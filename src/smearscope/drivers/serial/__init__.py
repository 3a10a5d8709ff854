"""Drives stage controllers on a serial port, and presents them as Micro-Manager devices."""
