"""What to look for on a slide, and what it amounts to. Each assay is a plug-in."""
