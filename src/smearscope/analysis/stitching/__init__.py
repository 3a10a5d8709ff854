"""From overlapping tiles to one map."""
