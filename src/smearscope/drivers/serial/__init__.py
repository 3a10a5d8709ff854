"""Stage controllers on a serial port, as Micro-Manager Python devices."""
