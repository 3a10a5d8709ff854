"""Stores and loads models as ONNX and JSON. Arrays use NumPy's format, and nothing is pickled."""

import base64
import io
from typing import Annotated

import numpy as np
import onnxruntime
from pydantic import ConfigDict, Field, PlainSerializer, PlainValidator

from smearscope.errors import InputError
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


class ModelFile(Frozen):
    """The base class of the settings and weights that a model's file holds as JSON."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    format_version: int = Field(default=1, ge=1, le=1)


def open_session(onnx: bytes, threads: int) -> onnxruntime.InferenceSession:
    """Load an ONNX model to run on the CPU, or refuse bytes that are not one."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Idle threads that spin would take a core from the scan loop.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(onnx, options, ["CPUExecutionProvider"])
    except Exception as error:  # the runtime's errors share no narrower base
        raise InputError("not an ONNX file") from error
