"""Connecting this computer's microscope, and the state that the Microscope page shows."""

from contextlib import suppress
from functools import lru_cache

from fastapi import APIRouter, Response
from pydantic import Field

from smearscope.analysis.images import decode
from smearscope.errors import NotFoundError, RefusedError, SmearscopeError
from smearscope.frozen import Frozen
from smearscope.scope.daemon.client import Client
from smearscope.scope.daemon.messages import Status
from smearscope.scope.setup.messages import Action
from smearscope.scope.setup.meter import Meter, read_meter
from smearscope.scope.setup.rig_folder import ConnectedRig, RigFolder
from smearscope.station.api.microscope import MicroscopeState, microscope_state
from smearscope.station.context import Administrator, CurrentStation, Station, Technician

router = APIRouter(prefix="/microscope")
_POLL_TIMEOUT_S = 2  # an adapter can take the daemon down, and the page must then say so
_UNAUDITED = "search", "step-focus", "step-stage", "autofocus", "find-exposure", "return-to-focus"


class Panel(MicroscopeState):
    """The microscope's state, with what a live picture and a set-up add to it."""

    meter: Meter | None  # of the latest frame
    can_set_up: bool
    is_setting_up: bool
    connected: ConnectedRig | None


class NewAction(Frozen):
    action: Action
    revision: str = Field(max_length=100, description="That of `status.setup`, as last seen")


@router.get("/panel")
def panel(session: Technician, station: CurrentStation) -> Panel:
    """Return the state of this computer's microscope. During a set-up, also ask for a new frame."""
    link, folder = station.link, station.rig_folder
    is_administrator = session.user.has("administrator")
    if is_administrator and link.status and link.status.setup:
        with suppress(SmearscopeError), Client(link.data, _POLL_TIMEOUT_S) as client:
            link.status = client.ask("set-up")[0]
    state, frame = microscope_state(session, link), link.pictures.get("frame")
    return Panel(
        **dict(state),
        meter=_meter(frame[1]) if frame and "frame" in state.pictures else None,
        can_set_up=folder is not None and (link.status is None or link.status.can_set_up),
        is_setting_up=bool(folder and folder.is_setting_up),
        connected=folder.connected() if folder and is_administrator else None,
    )


@router.post("/set-up", status_code=204)
def begin_set_up(session: Administrator, station: CurrentStation) -> None:
    """Begin to connect a microscope. The one in use is parked, and is kept until the end."""
    if not (folder := _rig_folder(station)).is_setting_up:
        _require_idle(station)
        folder.begin_set_up()
        station.link.begin_job()
        session.audit("microscope set-up begun")


@router.post("/set-up/actions", status_code=202)
def act(session: Administrator, station: CurrentStation, new: NewAction) -> Status:
    """Begin one action. Its outcome is in `status.setup` once the status is idle again."""
    action = new.action.model_dump(mode="json")
    with station.link.commanding() as client:
        status, _ = client.ask("set-up", action=action, revision=new.revision)
    if (name := action.pop("do")) not in _UNAUDITED:
        session.audit(f"microscope set-up: {name.replace('-', ' ')}", **action)
    return status


@router.get("/set-up/problem.jpg", response_class=Response)
def problem_frame(session: Administrator, station: CurrentStation) -> Response:
    """Return the frame that was in view when the set-up last met a problem."""
    if not (station.rig_folder and station.rig_folder.problem_frame_file.exists()):
        raise NotFoundError("No problem has been met.")
    return Response(station.rig_folder.problem_frame_file.read_bytes(), media_type="image/jpeg")


@router.delete("/set-up", status_code=204)
def abandon_set_up(session: Administrator, station: CurrentStation) -> None:
    """Stop the set-up, and go back to the microscope that was in use before it, if any."""
    _rig_folder(station).end_set_up()
    session.audit("microscope set-up abandoned")


@router.delete("/connection", status_code=204)
def disconnect(session: Administrator, station: CurrentStation) -> None:
    """Park the microscope and let go of it. Its rig file is kept."""
    folder = _rig_folder(station)
    _require_idle(station)
    folder.disconnect()
    session.audit("microscope disconnected")


def _rig_folder(station: Station) -> RigFolder:
    """Return the folder that chooses the station's rig, or refuse if something else chooses it."""
    if station.rig_folder is None:
        raise RefusedError("The station was started with --rig. Start it without that first.")
    if station.link.status and not station.link.status.can_set_up:
        raise RefusedError("A daemon that the station did not start has the microscope. Stop it.")
    return station.rig_folder


def _require_idle(station: Station) -> None:
    status = station.link.status
    if status and (status.state != "idle" or status.controller is not None):
        raise RefusedError("The microscope is in use. Wait until it is free.")


@lru_cache(1)
def _meter(jpeg: bytes) -> Meter:
    return read_meter(decode(jpeg))
