"""Waits for devices with a time limit, and turns their errors into messages that name them."""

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
    """Waits for a device to finish, or raises when the time is up."""

    core: UniMMCore
    clock: Clock
    timeout_s: float

    def __call__(
        self, label: str, goal: str, arrived: Callable[[], bool], travel_s: float = 0
    ) -> None:
        """Wait until the device is idle and `arrived` agrees. Some adapters report idle early."""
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
    """Turn any exception from a device into a `DeviceError` that names the device."""
    try:
        yield
    except SmearscopeError:
        raise
    except Exception as error:
        raise DeviceError(f"Device {label!r} reported an error: {error_text(error)}.") from error


def error_text(error: BaseException) -> str:
    """Return a device's own message for a fault, without the core's and Python's wrapping."""
    text = str(getattr(error, "strerror", None) or error)
    text = re.sub(r'^Error in device "[^"]*": ', "", text)
    return " ".join(text.split()).rstrip(".") or "it gave no reason"
