"""One wait loop for every device, and errors that name the device at fault."""

import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from pymmcore_plus.experimental.unicore import UniMMCore

from smearscope.drivers.clock import Clock
from smearscope.errors import DeviceError, SmearscopeError

Value = TypeVar("Value")
_POLL_S = 0.001  # the core's own waits poll ten times more slowly


@dataclass(frozen=True)
class Waiter:
    core: UniMMCore
    clock: Clock
    timeout_s: float

    def __call__(
        self, label: str, goal: str, arrived: Callable[[], bool], travel_s: float = 0
    ) -> None:
        """Some adapters drop their busy flag early, so the read-back has to agree as well."""
        allowed_s = self.timeout_s + travel_s
        deadline_s = self.clock.now_s() + allowed_s
        with device_errors(label):
            while self.core.deviceBusy(label) or not arrived():
                if self.clock.now_s() > deadline_s:
                    raise DeviceError(
                        f"Device {label!r} did not {goal} within {allowed_s:.0f} s. "
                        "Check that it is powered and that nothing blocks it."
                    )
                self.clock.sleep(_POLL_S)


def call_in_thread(call: Callable[[], Value]) -> Future[Value]:
    """Run a call that an adapter may never return from, on a thread that can be left behind."""
    future: Future[Value] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="adapter", daemon=True).start()
    return future


@contextmanager
def device_errors(label: str) -> Iterator[None]:
    """A Python device may raise anything at all."""
    try:
        yield
    except SmearscopeError:
        raise
    except Exception as error:
        raise DeviceError(f"Device {label!r} reported an error: {error_text(error)}.") from error


def error_text(error: BaseException) -> str:
    """Return a device's own words for a fault, without the core's and Python's wrapping."""
    text = str(getattr(error, "strerror", None) or error)
    text = re.sub(r'^Error in device "[^"]*": ', "", text)
    return " ".join(text.split()).rstrip(".") or "it gave no reason"
