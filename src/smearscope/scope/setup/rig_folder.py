"""The data folder's `rigs` folder: the rig files of all set-ups, and which one is in use."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from smearscope.atomic_files import write_whole
from smearscope.frozen import Frozen
from smearscope.scope.setup.draft import Draft
from smearscope.scope.setup.steps import Finding


class ConnectedRig(Frozen):
    """The rig file that a station started without `--rig` uses."""

    path: Path
    connected_at: datetime
    findings: tuple[Finding, ...]  # what `doctor` said then


class RigFolder:
    """Keeps the state of a set-up on disk, where the station and its daemon both see it.

    Each set-up writes a rig file with a new name, so an earlier one is never replaced.
    """

    def __init__(self, data: Path) -> None:
        self.data, self.path = data, data / "rigs"
        self.draft_zero_file = self.path / "set-up.zero.json"
        self.problem_frame_file = self.path / "set-up.problem.jpg"
        self._connected, self._marker = self.path / "connected.json", self.path / "setting-up"
        self._draft = self.path / "set-up.json"

    @property
    def is_setting_up(self) -> bool:
        return self._marker.exists()

    def daemon_task(self) -> ConnectedRig | Literal["set-up"] | None:
        """Return what the station's daemon should be running, if anything."""
        return "set-up" if self.is_setting_up else self.connected()

    def connected(self) -> ConnectedRig | None:
        with suppress(FileNotFoundError, ValidationError):  # the rig file can be chosen again
            rig = ConnectedRig.model_validate_json(self._connected.read_bytes())
            return rig.model_copy(update={"path": self.path / rig.path})
        return None

    def begin_set_up(self) -> None:
        """Begin a set-up, unless one is under way. The connected rig is kept until it ends."""
        if not self.is_setting_up:
            self._draft.unlink(missing_ok=True)
            write_whole(self._marker, b"")

    def end_set_up(self) -> None:
        self._marker.unlink(missing_ok=True)

    def connect(self, file: Path, findings: Sequence[Finding]) -> None:
        """Make a rig file the one in use, and end the set-up."""
        path = Path(file.name) if file.parent == self.path else file  # the data folder may move
        rig = ConnectedRig(path=path, connected_at=datetime.now(UTC), findings=tuple(findings))
        write_whole(self._connected, rig.model_dump_json().encode())
        self.end_set_up()

    def disconnect(self) -> None:
        """Use no rig file from now on. The file itself is kept."""
        self._connected.unlink(missing_ok=True)

    def rig_files(self) -> list[Path]:
        return sorted(self.path.glob("*.toml"))

    def new_rig_file(self) -> Path:
        """Return a name that neither a rig file nor a calibration has."""
        stems = (f"microscope-{number}" for number in count(1))
        return next(self.path / f"{s}.toml" for s in stems if not any(self.path.glob(f"{s}.*")))

    def read_draft(self) -> Draft:
        with suppress(FileNotFoundError, ValidationError):
            return Draft.model_validate_json(self._draft.read_bytes())
        return Draft()

    def write_draft(self, draft: Draft) -> None:
        write_whole(self._draft, draft.model_dump_json().encode())
