"""The control token. While a consultation has the microscope, only its holder can use it."""

import secrets
import time

from smearscope.errors import RefusedError
from smearscope.scope.daemon.messages import Grant

LEASE_S = 15  # without a renewal, so that a lost station cannot keep the microscope


class Control:
    def __init__(self) -> None:
        self.grant: Grant | None = None
        self._until_s = 0.0

    @property
    def lapsed(self) -> bool:
        return self.grant is not None and time.monotonic() > self._until_s

    def check(self, token: str | None) -> None:
        if self.grant is None:
            if token is not None:
                raise RefusedError("That consultation no longer has the microscope.")
        elif not secrets.compare_digest((token or "").encode(), self.grant.new_token.encode()):
            raise RefusedError(
                f"The microscope is in a consultation, and {self.grant.holder or 'nobody'} "
                "has control."
            )

    def give(self, grant: Grant) -> None:
        self.grant, self._until_s = grant, time.monotonic() + LEASE_S
