"""An automated microscope that reads Ziehl-Neelsen sputum smears."""

__version__ = "0.4.0"
