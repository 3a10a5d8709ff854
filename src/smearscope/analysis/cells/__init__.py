"""Leukocytes in Romanowsky-stained blood smears, after PathMiner (Yang et al. 2009)."""
