"""Backing up, restoring and pruning a data folder."""
