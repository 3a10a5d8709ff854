"""Models as JSON: arrays travel in NumPy's own format, and nothing is pickled."""

import base64
import io
from typing import Annotated

import numpy as np
from pydantic import ConfigDict, Field, PlainSerializer, PlainValidator

from smearscope.frozen import Frozen


def _read(value: str | np.ndarray) -> np.ndarray:
    if isinstance(value, np.ndarray):
        return value
    try:
        return np.lib.format.read_array(io.BytesIO(base64.b64decode(value)), allow_pickle=False)
    except (TypeError, MemoryError) as error:
        raise ValueError("not an array") from error


def _write(array: np.ndarray) -> str:
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    return base64.b64encode(file.getvalue()).decode()


Array = Annotated[np.ndarray, PlainValidator(_read), PlainSerializer(_write, when_used="json")]


class Stored(Frozen):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format_version: int = Field(default=1, ge=1, le=1)
