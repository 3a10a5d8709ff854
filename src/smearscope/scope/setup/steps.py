"""The steps of connecting a microscope, and what is reported when one goes wrong."""

from dataclasses import dataclass
from typing import Literal, get_args

from smearscope.errors import SmearscopeError

Step = Literal[
    "devices", "objectives", "direction", "focus", "nearest", "clearance", "area", "calibration"
]
STEPS: tuple[Step, ...] = get_args(Step)


class StepError(SmearscopeError):
    """A fault that a person mends by doing one step of the set-up again."""

    def __init__(self, step: Step, message: str) -> None:
        super().__init__(message)
        self.step = step


@dataclass(frozen=True)
class Finding:
    """The result of one of `doctor`'s checks."""

    topic: str
    state: Literal["ok", "warning", "problem"]
    message: str
