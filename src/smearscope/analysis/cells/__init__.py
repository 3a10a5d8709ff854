"""Finds, outlines and classifies leukocytes in Romanowsky-stained blood smears.

The classical methods follow PathMiner (Yang et al. 2009).
"""
