"""The scan folder, which is all that the instrument and the laboratory share on disk."""
