"""Setting up a microscope: `calibrate` and `doctor`."""
