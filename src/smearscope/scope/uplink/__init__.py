"""Connects a daemon to a station on another computer. The daemon always opens the connection."""
