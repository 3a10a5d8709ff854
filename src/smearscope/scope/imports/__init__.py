"""Makes scans from images: imported files, and stored scans that are analysed again."""
