"""What a person does at a microscope that has no motor for it."""

from dataclasses import dataclass
from typing import Literal

Prompt = Literal["oil", "wipe", "objective", "lamp", "slide"]


@dataclass(frozen=True)
class ManualStep:
    prompt: Prompt
    message: str
    objective: str | None = None  # the label of the one to turn to
