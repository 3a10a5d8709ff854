"""Define the messages that a viewer may send in a consultation."""

from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from smearscope.frozen import Frozen
from smearscope.scope.daemon.messages import Steering
from smearscope.text import Reason

MAX_BYTES = 4000
Share = Annotated[float, Field(ge=0, le=1)]


class Simple(Frozen):
    """A message with no argument. `seen` acknowledges a picture, and `done` a prompt."""

    do: Literal["seen", "ask", "take", "give up", "detect", "done"]


class Pass(Frozen):
    do: Literal["pass"]
    to: int


class Point(Frozen):
    do: Literal["point"]
    at: tuple[Share, Share] | None


class Say(Frozen):
    do: Literal["say"]
    text: Reason


class Steer(Frozen):
    do: Literal["steer"]
    how: Steering


Message = Annotated[Simple | Pass | Point | Say | Steer, Field(discriminator="do")]
parse = TypeAdapter(Message).validate_json
