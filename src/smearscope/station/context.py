"""Give routes what they need: the station's parts, and the session of a person with the rights."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, get_args

from fastapi import Depends, Query, Request
from starlette.requests import HTTPConnection

from smearscope.errors import NotFoundError
from smearscope.lab import instruments
from smearscope.lab.archive.store import Archive
from smearscope.lab.atlas.samples import Kind
from smearscope.lab.atlas.search import AtlasIndex
from smearscope.lab.backup.upkeep import Upkeep
from smearscope.lab.session import Role, UserSession
from smearscope.scope.setup.rig_folder import RigFolder
from smearscope.station.consultation.room import Room
from smearscope.station.hand_readings import HandReadings
from smearscope.station.link import Link, RemoteLink
from smearscope.station.throttle import OneTimeCode, Throttle
from smearscope.text import Words


@dataclass
class Station:
    """The parts of a running station that all requests share."""

    archive: Archive
    link: Link
    demo: bool = False
    rig_folder: RigFolder | None = None  # chooses the microscope, unless `--rig` has
    protocol_file: Path | None = None
    hand_readings: HandReadings = field(default_factory=HandReadings)
    code: OneTimeCode = field(default_factory=OneTimeCode)
    throttle: Throttle = field(default_factory=Throttle)
    atlas_indexes: dict[Kind, AtlasIndex] = field(
        default_factory=lambda: {k: AtlasIndex(k) for k in get_args(Kind)}
    )
    unfiled: list[str] = field(default_factory=list)  # why some scan folders could not be read
    remotes: dict[str, RemoteLink] = field(default_factory=dict)
    rooms: dict[tuple[str | None, str], Room] = field(default_factory=dict)  # by scan or instrument

    @property
    def uploads(self) -> Path:
        """The folder in which videos and photos wait to be read."""
        return self.archive.data / "uploads"

    def __post_init__(self) -> None:
        self.upkeep = Upkeep(self.archive)

    def remote(self, name: str) -> RemoteLink:
        return self.remotes.setdefault(name, RemoteLink(self.archive.data, name))

    def microscopes(self) -> dict[str, Link]:
        """Return every microscope by name. This computer's has none, and is last if offline."""
        with self.archive.transaction() as db:
            others: dict[str, Link] = {name: self.remote(name) for name in instruments.names(db)}
        return others | {"": self.link} if self.link.status is None else {"": self.link} | others

    def link_to(self, name: str) -> Link:
        if (
            link := self.remotes.get(name) or self.microscopes().get(name) if name else self.link
        ) is None:
            raise NotFoundError(f"There is no microscope {name}.")
        return link


async def _station(request: HTTPConnection) -> Station:
    return request.app.state.station


def _link(
    request: Request,
    instrument: Annotated[Words, Query(description="By default, this computer's")] = "",
) -> Link:
    return request.app.state.station.link_to(instrument)


def _session_with_role(role: Role) -> Callable[[Request], Awaitable[UserSession]]:
    async def session(request: Request) -> UserSession:
        request.state.user.require(role)
        return UserSession(request.app.state.station.archive, request.state.user)

    return session


Before = Annotated[int | None, Query(ge=0, lt=2**63, description="An entry's ID")]
CurrentStation = Annotated[Station, Depends(_station)]
ChosenLink = Annotated[Link, Depends(_link)]
Technician = Annotated[UserSession, Depends(_session_with_role("technician"))]
Reviewer = Annotated[UserSession, Depends(_session_with_role("reviewer"))]
Administrator = Annotated[UserSession, Depends(_session_with_role("administrator"))]
