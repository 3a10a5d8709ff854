"""Image analysis, and the reading of image files and tables. Nothing here drives a device."""
