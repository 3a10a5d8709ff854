"""What to look for on a slide, when to stop, and how to sum up."""

from typing import Literal

ScannedAssay = Literal["afb", "leukocytes"]
