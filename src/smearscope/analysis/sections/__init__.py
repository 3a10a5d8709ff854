"""Reads whole-slide files of tissue sections, and finds the bacilli in them."""
