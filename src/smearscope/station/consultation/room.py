"""One consultation: who is in it, who has control, and what each has yet to be sent."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import count
from typing import Any

from anyio.to_thread import run_sync

from smearscope.analysis.bacilli.detector import Detector
from smearscope.analysis.bacilli.files import COARSEST_UM_PER_PX
from smearscope.errors import RefusedError, SmearscopeError
from smearscope.lab import chat
from smearscope.lab.session import User, UserSession
from smearscope.station.consultation import messages
from smearscope.station.consultation.shared_slides import SharedSlide

MOST_VIEWERS = 50
_RENEW_S = 3
_MOST_BOXES = 300


@dataclass(eq=False)
class Viewer:
    """One browser in a consultation, and what it has been sent so far."""

    number: int
    session: UserSession
    token: str | None = None
    asking: bool = False
    pointer: tuple[float, float] | None = None
    error: str | None = None
    active: bool = False  # since its session was last checked
    working: bool = False
    lines_sent: int = 0
    stamp_sent: int | None = None
    ready: bool = True  # it has acknowledged the last picture
    changed: asyncio.Event = field(default_factory=asyncio.Event)


class Room:
    """One consultation, which runs on the event loop.

    A viewer is sent only the latest state and picture, so a slow one builds up no backlog.
    """

    def __init__(
        self,
        slide: SharedSlide,
        host: UserSession,
        lines: list[dict[str, Any]],
        scan_id: str | None,
    ) -> None:
        self.slide, self.host, self.scan_id = slide, host, scan_id
        self.viewers: list[Viewer] = []
        self.ended = asyncio.Event()
        self._lines, self._numbers = lines, count(1)
        self._holder: Viewer | None = None
        self._found: tuple[int | None, list[dict[str, Any]]] | None = None  # by a picture's stamp
        self._granting = asyncio.Lock()
        self._watch = partial(asyncio.get_running_loop().call_soon_threadsafe, self._notify_viewers)
        self._tasks = {asyncio.create_task(self._renew_control())}
        slide.watchers.add(self._watch)

    def join(self, session: UserSession) -> Viewer:
        if len(self.viewers) >= MOST_VIEWERS:
            raise RefusedError(f"A consultation takes at most {MOST_VIEWERS} viewers.")
        self.viewers.append(viewer := Viewer(next(self._numbers), session))
        self._notify_viewers()
        return viewer

    def may_end(self, user: User) -> bool:
        return user.name == self.host.user.name or user.has("administrator")

    async def leave(self, viewer: Viewer) -> None:
        """Remove a viewer. The consultation ends when the last one leaves."""
        self.viewers.remove(viewer)
        self._notify_viewers()
        if self.viewers:
            with suppress(SmearscopeError):
                await self._grant_control(None, only_from=viewer)
            return
        self.slide.watchers.discard(self._watch)
        async with self._granting:
            for task in self._tasks:
                task.cancel()
            await run_sync(self.slide.close)

    async def send_updates(
        self, viewer: Viewer, send: Callable[[dict[str, Any] | bytes], Awaitable[None]]
    ) -> None:
        """Send a viewer each change, for as long as they are connected."""
        told = None
        while True:
            await viewer.changed.wait()
            viewer.changed.clear()
            picture = self.slide.picture()
            if viewer.ready and picture and picture[0] != viewer.stamp_sent:
                viewer.ready, viewer.stamp_sent = False, picture[0]
                await send(picture[1])
            lines, viewer.lines_sent = self._lines[viewer.lines_sent :], len(self._lines)
            error, viewer.error, state = viewer.error, None, self._state(viewer)
            if state != told or lines or error:
                told = state
                await send(state | {"chat": lines, "error": error})
                await asyncio.sleep(0.03)  # however fast the others' pointers move

    def receive(self, viewer: Viewer, message: messages.Message) -> None:
        """Take a viewer's message. Slow commands run in the background, one for each viewer."""
        if isinstance(message, messages.Point):
            viewer.pointer = message.at
        elif message.do == "seen":
            viewer.ready = True
        elif viewer.working and message.do in ("steer", "detect"):
            viewer.error = "The last command is still under way."
        elif len(self._tasks) > 4 * MOST_VIEWERS:
            viewer.error = "Too much is being asked at once."
        else:
            viewer.working |= message.do in ("steer", "detect")
            self._tasks.add(task := asyncio.create_task(self._carry_out(viewer, message)))
            task.add_done_callback(self._tasks.discard)
        self._notify_viewers()

    async def _carry_out(self, viewer: Viewer, message: messages.Message) -> None:
        try:
            if isinstance(message, messages.Steer):
                await run_sync(self.slide.steer, viewer.token, message.how)
            elif isinstance(message, messages.Say):
                self._lines.append(await run_sync(self._say, viewer.session, message.text))
            elif isinstance(message, messages.Pass):
                if not (
                    successor := next(
                        (each for each in self.viewers if each.number == message.to), None
                    )
                ):
                    raise RefusedError("That person has left.")
                await self._grant_control(successor, only_from=viewer)
            elif message.do == "give up":
                await self._grant_control(None, only_from=viewer)
            elif message.do == "ask" and (self.slide.has_begun or self._is_host(viewer)):
                viewer.asking = self._holder not in (None, viewer)
                await self._grant_control(viewer, only_if_free=True)
            elif message.do == "detect":
                stamp = (self.slide.picture() or (None,))[0]
                self._found = stamp, await run_sync(_detect, self.slide)
            elif not self._is_host(viewer):
                raise RefusedError(
                    f"Only {self.host.user.full_name}, who opened this consultation, can do "
                    "that now."
                )
            else:
                await (
                    self._grant_control(viewer)
                    if message.do == "take"
                    else run_sync(self.slide.confirm)
                )
        except SmearscopeError as error:
            viewer.error = str(error)
        finally:
            viewer.working &= message.do not in ("steer", "detect")
            self._notify_viewers()

    async def _grant_control(
        self, successor: Viewer | None, only_from: Viewer | None = None, only_if_free: bool = False
    ) -> None:
        async with self._granting:
            if only_from and self._holder is not only_from:
                raise RefusedError("You do not have control.")
            if only_if_free and self._holder:
                return
            self._drop_control()
            token = await run_sync(
                self.slide.grant_control, successor.session.user.full_name if successor else ""
            )
            if successor in self.viewers and successor:
                self._holder, successor.token, successor.asking = successor, token, False
                await run_sync(self._audit, successor.session)
        self._notify_viewers()

    async def _renew_control(self) -> None:
        while True:
            await asyncio.sleep(_RENEW_S)
            async with self._granting:
                if not await run_sync(self.slide.renew_control):
                    self._drop_control()
            self._notify_viewers()

    def _drop_control(self) -> None:
        if self._holder:
            self._holder.token, self._holder = None, None

    def _state(self, viewer: Viewer) -> dict[str, Any]:
        people = [
            {
                "number": each.number,
                "name": each.session.user.full_name,
                "host": self._is_host(each),
                "control": each is self._holder,
                "asking": each.asking,
                "pointer": each.pointer,
            }
            for each in self.viewers
        ]
        found = self._found[1] if self._found and self._found[0] == viewer.stamp_sent else None
        return self.slide.description() | {
            "you": viewer.number,
            "people": people,
            "found": found,
            "working": viewer.working,
        }

    def _is_host(self, viewer: Viewer) -> bool:
        return viewer.session.user.name == self.host.user.name

    def _notify_viewers(self) -> None:
        for viewer in self.viewers:
            viewer.changed.set()

    def _say(self, session: UserSession, text: str) -> dict[str, Any]:
        with session.transaction(writing=True) as tx:
            return chat.add_line(tx, self.slide.slide_id, text)

    def _audit(self, session: UserSession) -> None:
        with session.transaction(writing=True) as tx:
            tx.audit("control taken", self.scan_id, slide_id=self.slide.slide_id)


@cache
def _detector() -> Detector:
    return Detector(threads=1)


def _detect(slide: SharedSlide) -> list[dict[str, Any]]:
    """Find the bacilli in the view, and return their boxes as shares of its size."""
    pixels, um_per_px = slide.full_resolution()
    if um_per_px > COARSEST_UM_PER_PX:
        raise RefusedError("Bacilli can be found only at high power.")
    found = [
        each for each in _detector()(pixels, um_per_px) if each.score >= _detector().doubt_score
    ]
    size_px = pixels.shape[1::-1] * 2
    return [
        {
            "box": [round(edge / side, 4) for edge, side in zip(each.box_px, size_px, strict=True)],
            "accepted": each.accepted,
        }
        for each in found[:_MOST_BOXES]
    ]
