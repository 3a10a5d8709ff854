"""The instrument: it owns one microscope, and writes scan folders."""
