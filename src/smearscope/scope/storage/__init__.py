"""What a scan leaves on disk."""
