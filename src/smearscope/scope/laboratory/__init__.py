"""The laboratory's work on stored scans. Nothing here knows of HTTP."""
