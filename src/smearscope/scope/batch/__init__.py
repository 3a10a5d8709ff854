"""Many slides from a worklist, resumable at any moment."""
