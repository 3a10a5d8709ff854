"""Scans made from images: imported files, and stored scans analysed again."""
