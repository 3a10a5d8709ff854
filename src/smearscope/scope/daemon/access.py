"""Manages the daemon's CURVE keys, and the file with which a client connects."""

from pathlib import Path
from typing import Literal

import zmq
from filelock import BaseFileLock, FileLock, Timeout
from pydantic import ValidationError

from smearscope.atomic_files import private_folder, write_whole
from smearscope.errors import SmearscopeError
from smearscope.frozen import Frozen


class Keys(Frozen):
    """The secret keys of the daemon and of its clients."""

    server_secret: str
    client_secret: str

    def callback(self, domain: str, client_public: bytes) -> bool:
        """Tell pyzmq's authenticator whether to let a client in."""
        return client_public == public_key(self.client_secret)


class ClientConfig(Frozen):
    """The endpoints and keys that a client needs."""

    commands: str  # endpoints
    events: str
    frames: str
    server_public: str
    client_secret: str


def public_key(secret: str) -> bytes:
    """Return the public key that goes with a secret one."""
    return zmq.curve_public(secret.encode())


def lock(data: Path, holder: Literal["daemon", "station"]) -> BaseFileLock:
    """Return the lock that a process holds while it runs.

    Taking it waits long enough to outlast another process's call to `is_running`.
    """
    return FileLock(
        private_folder(data / "daemon") / f"{holder}.lock", timeout=1, thread_local=False
    )


def is_running(data: Path, holder: Literal["daemon", "station"]) -> bool:
    """Say whether a daemon or a station is running on a data folder."""
    try:
        with lock(data, holder).acquire(timeout=0):
            return False
    except Timeout:
        return True


def load_keys(data: Path) -> Keys:
    """Return the keys. They are made only once, so clients keep working after a restart."""
    file = private_folder(data / "daemon") / "keys.json"
    if not file.exists():
        server, client = (zmq.curve_keypair()[1].decode() for _ in range(2))
        _write_secret(file, Keys(server_secret=server, client_secret=client))
    try:
        return Keys.model_validate_json(file.read_bytes())
    except ValidationError:
        raise SmearscopeError(f"{file}: damaged; delete it to make new keys") from None


def write_client_config(data: Path, client_config: ClientConfig) -> Path:
    """Write `client.json`, and return its path."""
    return _write_secret(private_folder(data / "daemon") / "client.json", client_config)


def read_client_config(data: Path) -> ClientConfig:
    """Read the `client.json` of a data folder."""
    file = data / "daemon" / "client.json"
    if not file.exists():
        raise SmearscopeError(f"No daemon has been started with the data folder {data}.")
    return ClientConfig.model_validate_json(file.read_bytes())


def _write_secret(file: Path, secret: Frozen) -> Path:
    write_whole(file, secret.model_dump_json(indent=2).encode())
    return file
