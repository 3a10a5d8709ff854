"""Stores a last layer that a laboratory has retrained, and puts it on the shipped network."""

from pathlib import Path

import numpy as np

from smearscope.analysis.cells.classifier import CellClassifier, CellModel, shipped_classifier
from smearscope.analysis.model_files import Array, ModelFile
from smearscope.errors import InputError

ADOPTED_FILE = "cell-layer.json"  # in a data folder


class RetrainedLayer(ModelFile):
    """All that retraining changes in the shipped model."""

    shipped_version: str  # of the model whose features it reads
    weights: Array
    biases: Array
    known: Array  # embeddings of the laboratory's cells
    blast_check: Array | None  # as in `CellModel`

    @property
    def fits(self) -> bool:
        """Whether it was made for the model that this release ships."""
        return self.shipped_version == shipped_classifier().version

    def model(self) -> CellModel:
        """Return the shipped model, with this last layer in place of its own."""
        shipped = shipped_classifier().model
        own = {"weights": self.weights, "biases": self.biases, "blast_check": self.blast_check}
        return shipped.model_copy(update=own | {"known": np.r_[shipped.known, self.known]})


def classifier_in_use(data: Path) -> CellClassifier:
    """Return the shipped classifier, with the last layer that a data folder has adopted, if any."""
    try:
        layer = RetrainedLayer.model_validate_json(content := (data / ADOPTED_FILE).read_bytes())
    except FileNotFoundError:
        return shipped_classifier()
    except ValueError as error:
        raise InputError(
            f"{data / ADOPTED_FILE} is damaged. Start the station, which writes it again."
        ) from error
    shipped = shipped_classifier()
    return shipped.with_model(layer.model(), content) if layer.fits else shipped
