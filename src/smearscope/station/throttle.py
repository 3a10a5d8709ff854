"""Protect signing in, with a one-time code for set-up and a wait after wrong passwords."""

import secrets
import threading
import time
from collections.abc import Callable

from fastapi import HTTPException

_FREE_TRIES = {"name": 5, "address": 20}
_FIRST_WAIT_S, _LONGEST_WAIT_S = 15, 900
_FORGOTTEN_S = 3600


class OneTimeCode:
    """A code that only the station's terminal shows, so it proves that someone is there."""

    def __init__(self) -> None:
        self.text = secrets.token_hex(10)

    def matches(self, typed: str) -> bool:
        return secrets.compare_digest(typed.strip().lower().encode(), self.text.encode())

    def renew(self) -> None:
        self.text = secrets.token_hex(10)


class Throttle:
    """Makes a name or an address wait longer after each wrong password."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._failures: dict[tuple[str, str], tuple[int, float]] = {}  # how many, and the latest

    def attempt(self, name: str, address: str) -> None:
        """Count an attempt before it is judged, or refuse it if its wait is not over."""
        keys, now_s = (("name", name), ("address", address)), self._clock()
        with self._lock:
            self._failures = {
                k: v for k, v in self._failures.items() if now_s < v[1] + _FORGOTTEN_S
            }
            for key in keys:
                count, at_s = self._failures.get(key, (0, 0))
                extra = min(count - _FREE_TRIES[key[0]], 10)
                left_s = round(at_s + min(_FIRST_WAIT_S * 2**extra, _LONGEST_WAIT_S) - now_s)
                if extra >= 0 and left_s > 0:
                    message = f"Too many failed attempts. Try again in {left_s} s."
                    raise HTTPException(429, message, {"Retry-After": str(left_s)})
            for key in keys:
                self._failures[key] = self._failures.get(key, (0, 0))[0] + 1, now_s

    def succeeded(self, name: str, address: str) -> None:
        """Clear a name's failures.

        Its address is forgiven only this attempt, or a guesser could clear it by signing in.
        """
        with self._lock:
            self._failures.pop(("name", name), None)
            count, at_s = self._failures.get(("address", address), (1, 0))
            self._failures["address", address] = count - 1, at_s
