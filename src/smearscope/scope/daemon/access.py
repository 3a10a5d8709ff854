"""The daemon's CURVE keys, and the file that lets a client in."""

from pathlib import Path
from typing import Literal

import zmq
from filelock import BaseFileLock, FileLock, Timeout
from pydantic import ValidationError

from smearscope.atomic_files import private_folder, write_whole
from smearscope.errors import SmearscopeError
from smearscope.frozen import Frozen


class Keys(Frozen):
    server_secret: str
    client_secret: str

    def callback(self, domain: str, client_public: bytes) -> bool:
        """Tell pyzmq's authenticator whether to let a client in."""
        return client_public == public_key(self.client_secret)


class ClientConfig(Frozen):
    commands: str  # endpoints
    events: str
    frames: str
    server_public: str
    client_secret: str


def public_key(secret: str) -> bytes:
    return zmq.curve_public(secret.encode())


def lock(data: Path, holder: Literal["daemon", "station"]) -> BaseFileLock:
    """Held for as long as that process runs. The wait outlasts another's `is_running`."""
    return FileLock(
        private_folder(data / "daemon") / f"{holder}.lock", timeout=1, thread_local=False
    )


def is_running(data: Path, holder: Literal["daemon", "station"]) -> bool:
    try:
        with lock(data, holder).acquire(timeout=0):
            return False
    except Timeout:
        return True


def load_keys(data: Path) -> Keys:
    """Made once, so that clients stay admitted when the daemon restarts."""
    file = private_folder(data / "daemon") / "keys.json"
    if not file.exists():
        server, client = (zmq.curve_keypair()[1].decode() for _ in range(2))
        _write_secret(file, Keys(server_secret=server, client_secret=client))
    try:
        return Keys.model_validate_json(file.read_bytes())
    except ValidationError:
        raise SmearscopeError(f"{file}: damaged; delete it to make new keys") from None


def write_client_config(data: Path, client_config: ClientConfig) -> Path:
    return _write_secret(private_folder(data / "daemon") / "client.json", client_config)


def read_client_config(data: Path) -> ClientConfig:
    file = data / "daemon" / "client.json"
    if not file.exists():
        raise SmearscopeError(f"No daemon has been started with the data folder {data}.")
    return ClientConfig.model_validate_json(file.read_bytes())


def _write_secret(file: Path, secret: Frozen) -> Path:
    write_whole(file, secret.model_dump_json(indent=2).encode())
    return file
