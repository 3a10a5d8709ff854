"""The printed report of a signed result."""
