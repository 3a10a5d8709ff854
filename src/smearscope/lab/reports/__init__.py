"""The printed reports: of a signed result, and of the laboratory's work."""
