"""The live view: one person steers this computer's microscope, and takes snapshots."""

import secrets
from datetime import datetime

from fastapi import APIRouter, Response
from pydantic import Field, PositiveInt

from smearscope.frozen import Frozen
from smearscope.scans.slides import SlideId
from smearscope.scope.daemon.messages import Steering
from smearscope.station.context import CurrentStation, Technician

router = APIRouter(prefix="/microscope/live-view")


class NewLiveView(Frozen):
    slide_id: SlideId | None = Field(default=None, description="So that any oil is recorded")
    oiled: bool = False
    slot: PositiveInt | None = None


class Held(Frozen):
    token: str = Field(min_length=16, max_length=100, description="From the live view's beginning")


class Steer(Held):
    how: Steering


class Confirmation(Held):
    prompt_id: str = Field(max_length=100)


@router.post("/begin")
def begin(session: Technician, station: CurrentStation, new: NewLiveView) -> Held:
    """Take the microscope, and have it find the slide's focus. Renew the token every 5 seconds."""
    token, holder = secrets.token_urlsafe(24), session.user.full_name
    slide = new.model_dump() | {"slide_id": new.slide_id or f"live view {datetime.now():%F %T}"}
    with station.link.commanding() as client:
        client.ask("grant", new_token=token, holder=holder, **slide)
        station.link.begin_job()
    session.audit("live view begun", **slide)
    return Held(token=token)


@router.post("/renew", status_code=204)
def renew(session: Technician, station: CurrentStation, held: Held) -> None:
    """Keep the microscope. It parks 15 seconds after the last renewal."""
    with station.link.connection() as client:
        grant = {"new_token": held.token, "holder": session.user.full_name, "slide_id": "renewed"}
        client.ask("grant", token=held.token, **grant)


@router.post("/steer", status_code=204)
def steer(session: Technician, station: CurrentStation, order: Steer) -> None:
    """Move, focus or change the objective, and answer once the new frame has been taken."""
    with station.link.connection() as client:
        client.ask("steer", **order.model_dump())


@router.post("/answer", status_code=204)
def answer(session: Technician, station: CurrentStation, confirmation: Confirmation) -> None:
    """Confirm that what `status.prompt` asks has been done."""
    with station.link.commanding() as client:
        client.ask("answer", **confirmation.model_dump())


@router.post("/snapshot", response_class=Response)
def snapshot(session: Technician, station: CurrentStation, held: Held) -> Response:
    """Take a frame, and return it at full size as a PNG file."""
    with station.link.connection() as client:
        _, (_, png) = client.ask("snap", token=held.token)
    return Response(png, media_type="image/png")


@router.post("/end", status_code=204)
def end(session: Technician, station: CurrentStation, held: Held) -> None:
    """Park the microscope, and free it for scans."""
    with station.link.commanding() as client:
        client.ask("release", token=held.token)
