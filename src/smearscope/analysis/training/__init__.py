"""Train and evaluate the detectors and classifiers. Training needs the `train` extra."""
