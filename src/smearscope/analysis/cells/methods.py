"""Names the blood-cell methods. It imports nothing slow, so that `--help` can list them."""

from typing import Literal

Segmentation = Literal["network", "snake", "watershed"]
Classifier = Literal["network", "textons"]
Similarity = Literal["embedding", "pathminer"]
