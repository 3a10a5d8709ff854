"""Training and evaluating the bacillus detector. Needs the `train` extra."""
