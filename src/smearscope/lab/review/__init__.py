"""Reviewing a scan: its objects, its details, and its signatures."""
