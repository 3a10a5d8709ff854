"""Acid-fast bacilli in a Ziehl-Neelsen sputum smear."""
