"""Name the detection methods. This imports nothing slow, so that `--help` can list them."""

from typing import Literal

Method = Literal["network", "khutlang", "jadhav", "tbai"]
PixelClassifier = Literal["bayes", "linear", "logistic", "quadratic"]
Rule = Literal["mean", "median", "minimum", "maximum", "product"]
Selection = Literal["fisher", "pbil", "cfs", "sffs", "sbfs", "branch-and-bound"]
ObjectClassifier = Literal["knn", "bayes", "linear", "quadratic", "pnn", "svm"]
