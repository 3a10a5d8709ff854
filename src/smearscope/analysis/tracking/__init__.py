"""Following a stage that is moved by hand, from the pictures alone. Places are x + iy."""
