"""A daemon's connection to a station on another computer. The daemon always dials."""
