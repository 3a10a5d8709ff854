"""Whole-slide files of tissue sections."""
