"""Holds the number of this release."""

VERSION = "0.4.0"
