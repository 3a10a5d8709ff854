"""The database of finished scans."""
