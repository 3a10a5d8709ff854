"""Acid-fast bacilli in a tissue section, which is imported and never scanned."""
