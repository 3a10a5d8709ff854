"""Describes the steps that a person does at a microscope that has no motor for them."""

from dataclasses import dataclass
from typing import Literal

Prompt = Literal["oil", "wipe", "objective", "lamp", "slide"]


@dataclass(frozen=True)
class ManualStep:
    """One thing to ask of the operator."""

    prompt: Prompt
    message: str
    objective: str | None = None  # the label of the one to turn to
