"""What routes are given: the station's parts, and a desk for a person with enough rights."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, Query, Request

from smearscope.scope.archive.store import Archive
from smearscope.scope.laboratory.desk import Desk, Role
from smearscope.scope.station.entry import OneTimeCode, Throttle
from smearscope.scope.station.link import Link


@dataclass
class Station:
    archive: Archive
    link: Link
    demo: bool = False
    code: OneTimeCode = field(default_factory=OneTimeCode)
    throttle: Throttle = field(default_factory=Throttle)
    unfiled: list[str] = field(default_factory=list)  # why some scan folders could not be read


async def _station(request: Request) -> Station:
    return request.app.state.station


def _desk(role: Role) -> Callable[[Request], Awaitable[Desk]]:
    async def desk(request: Request) -> Desk:
        request.state.user.need(role)
        return Desk(request.app.state.station.archive, request.state.user)

    return desk


Before = Annotated[int | None, Query(ge=0, lt=2**63, description="An entry's ID")]
Here = Annotated[Station, Depends(_station)]
Technician = Annotated[Desk, Depends(_desk("technician"))]
Reviewer = Annotated[Desk, Depends(_desk("reviewer"))]
Administrator = Annotated[Desk, Depends(_desk("administrator"))]
