"""Serial controllers, emulated byte by byte on a pseudo-terminal. They move the bench."""
