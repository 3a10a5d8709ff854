"""The slide that a consultation shares, which is either on a microscope or stored."""

import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, Protocol

import cv2
import numpy as np

from smearscope.analysis.images import decode, encode, read_rgb
from smearscope.errors import NotFoundError, RefusedError, SmearscopeError
from smearscope.lab.review import pictures
from smearscope.lab.review.case import Case
from smearscope.scope.daemon.messages import Steering
from smearscope.station.link import Link

_VIEW_PX = 960, 600
_MOST_ZOOM = 8


class SharedSlide(Protocol):
    """What a consultation needs of its slide.

    Only `picture` and `description` answer at once. The rest must run off the event loop.
    """

    slide_id: str
    watchers: set[Callable[[], object]]

    @property
    def has_begun(self) -> bool:
        """Whether the host has taken control once. Only they can see which slide is there."""

    def picture(self) -> tuple[int, bytes] | None:
        """Return a number that changes with the view, and the view as a JPEG."""

    def description(self) -> dict[str, Any]:
        """Return what viewers are told about the view."""

    def grant_control(self, holder: str) -> str:
        """Give control to a person, and return a new token that ends the one before."""

    def steer(self, token: str | None, how: Steering) -> None: ...

    def renew_control(self) -> bool:
        """Keep the token valid for a few seconds more, or return False if it has been lost."""

    def confirm(self) -> None: ...

    def full_resolution(self) -> tuple[np.ndarray, float]:
        """Return the view at its own resolution, and its pixel size in micrometres."""

    def close(self) -> None: ...


class LiveSlide:
    """A slide on a microscope. The daemon refuses any command that lacks the token."""

    def __init__(self, link: Link, slide_id: str, slot: int | None, oiled: bool) -> None:
        self.slide_id, self.watchers = slide_id, link.watchers
        self._link, self._slide = link, {"slide_id": slide_id, "slot": slot, "oiled": oiled}
        self._token: str | None = None
        self._holder = ""

    @property
    def has_begun(self) -> bool:
        return self._token is not None

    def picture(self) -> tuple[int, bytes] | None:
        return self._link.pictures.get("frame")

    def description(self) -> dict[str, Any]:
        status, header = self._link.status, self._link.header
        note = self._link.offline_reason
        if status and status.controller is None and status.step:
            note = f"{status.step}, slide {status.slide_id}. A scan can only be watched."
        elif status:
            note = status.step or (self._token and status.error) or ""
        return {
            "live": True,
            "note": note,
            "prompt": status.prompt.message if status and status.prompt and self._token else None,
            "width_um": header and header.um_per_px and header.frame_px[0] * header.um_per_px,
            "place": header and f"x {header.x_um:.0f}, y {header.y_um:.0f}, z {header.z_um:.1f} µm",
        }

    def grant_control(self, holder: str) -> str:
        self._grant(token := secrets.token_urlsafe(24), holder)
        return token

    def steer(self, token: str | None, how: Steering) -> None:
        with self._link.connection() as client:
            client.ask("steer", token=token or "", how=how.model_dump())

    def renew_control(self) -> bool:
        try:
            if self._token:
                self._grant(self._token, self._holder)
        except SmearscopeError:
            self._token = None
            return False
        return True

    def confirm(self) -> None:
        with self._link.connection() as client:
            if self._token and (prompt := client.status().prompt):
                client.ask("answer", token=self._token, prompt_id=prompt.prompt_id)

    def full_resolution(self) -> tuple[np.ndarray, float]:
        with self._link.connection() as client:
            header, pixels = client.latest()
        return pixels, header.um_per_px or 1

    def close(self) -> None:
        with (
            suppress(SmearscopeError),
            self._link.connection() as client,
        ):  # or its lease will end it
            if self._token:
                client.ask("release", token=self._token)

    def _grant(self, token: str, holder: str) -> None:
        with self._link.connection() as client:
            client.ask("grant", token=self._token, new_token=token, holder=holder, **self._slide)
        self._token, self._holder = token, holder


class StoredSlide:
    """A stored scan, whose map and fields are steered through as if on a microscope."""

    has_begun = True

    def __init__(self, case: Case) -> None:
        self.slide_id, self.watchers = case.manifest.slide_id, set[Callable[[], object]]()
        self._manifest, self._fields = case.manifest, case.manifest.findings.fields
        if not self._fields:
            raise RefusedError("This scan has no field to look at.")
        numbers = {field.number: index for index, field in enumerate(self._fields)}
        objects = sorted(case.manifest.findings.objects, key=lambda each: -each.score)
        self._objects = [
            (numbers[o.field], (o.x_px, o.y_px)) for o in objects if o.state != "rejected"
        ]
        self._read = lru_cache(2)(lambda name: read_rgb(pictures.stored(case, name)))
        self._token, self._stamp, self._object, self._on_map = secrets.token_urlsafe(), 0, -1, False
        self._field, self._zoom, self._centre_px = 0, 1.0, np.divide(case.manifest.frame_px, 2)
        self._draw()

    def picture(self) -> tuple[int, bytes] | None:
        return self._stamp, self._jpeg

    def description(self) -> dict[str, Any]:
        place = f"Field {self._field + 1} of {len(self._fields)}"
        return {
            "live": False,
            "note": "",
            "prompt": None,
            "width_um": self._width_um,
            "place": place,
        }

    def grant_control(self, holder: str) -> str:
        self._token = secrets.token_urlsafe()
        return self._token

    def steer(self, token: str | None, how: Steering) -> None:
        if token != self._token:
            raise RefusedError("Someone else has control.")
        if how.action == "objective":
            if how.objective == "pilot" and not self._manifest.map:
                raise NotFoundError("This scan has no map.")
            self._on_map = how.objective == "pilot"
        elif how.action == "centre" and self._on_map and self._manifest.map:
            low_um, high_um = np.reshape(self._manifest.map.area_um, (2, 2))
            offsets_um = [(f.x_um, f.y_um) for f in self._fields] - (
                low_um + how.at * (high_um - low_um)
            )
            self._open(int(np.linalg.norm(offsets_um, axis=1).argmin()))
        elif how.action == "centre":
            self._centre_px += np.subtract(how.at, 0.5) * self._manifest.frame_px / self._zoom
        elif how.action == "zoom":
            self._zoom = min(max(self._zoom * 2 ** np.sign(how.by), 1), _MOST_ZOOM)
        elif how.action == "field" or (how.action == "object" and not self._objects):
            self._open((self._field + round(how.by)) % len(self._fields))
        elif how.action == "object":
            self._object = (self._object + round(how.by)) % len(self._objects)
            self._open(*self._objects[self._object])
        else:
            raise RefusedError("A stored slide has no lamp, and no focus.")
        self._draw()

    def renew_control(self) -> bool:
        return True

    def confirm(self) -> None:
        """Do nothing, as a stored slide has no prompts."""

    def full_resolution(self) -> tuple[np.ndarray, float]:
        pixels = decode(self._jpeg) if self._on_map else self._window()
        return pixels, self._width_um / pixels.shape[1]

    def close(self) -> None:
        """Do nothing, as a stored slide occupies no microscope."""

    def _open(self, field: int, place_px: tuple[float, float] | None = None) -> None:
        self._field, self._on_map, self._zoom = field, False, 2 if place_px else 1
        self._centre_px = np.array(place_px or np.divide(self._manifest.frame_px, 2))

    def _window(self) -> np.ndarray:
        """Cut the view out of its field, with grey beyond it so that any point can be centred."""
        self._centre_px = np.clip(self._centre_px, 0, self._manifest.frame_px)
        size_px = np.rint(np.divide(self._manifest.frame_px, self._zoom)).astype(int)
        warp = np.c_[np.eye(2), np.rint(size_px / 2 - self._centre_px)]
        return cv2.warpAffine(
            self._read(self._fields[self._field].image),
            warp,
            size_px.tolist(),
            borderValue=[200] * 3,
        )

    def _draw(self) -> None:
        record = self._manifest.map if self._on_map else None
        pixels = self._read(record.overview) if record else self._window()
        zoom = min(np.divide(_VIEW_PX, pixels.shape[1::-1]))
        self._width_um = pixels.shape[1] * self._manifest.um_per_px
        pixels = cv2.resize(
            pixels,
            None,
            fx=zoom,
            fy=zoom,
            interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_CUBIC,
        )
        if record:
            self._width_um = record.area_um[2] - record.area_um[0]
            for index, field in enumerate(self._fields):
                at = (
                    np.subtract((field.x_um, field.y_um), record.area_um[:2])
                    * pixels.shape[1]
                    / self._width_um
                )
                radius, colour = (6, (224, 20, 76)) if index == self._field else (1, (16, 32, 47))
                cv2.circle(pixels, at.astype(int).tolist(), radius, colour, 2)
        self._jpeg, self._stamp = encode(pixels, ".jpg", 80), self._stamp + 1
