"""Several people at one microscope or one stored slide."""
