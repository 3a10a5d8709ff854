"""Emulates serial stage controllers byte by byte, on a pseudo-terminal."""
