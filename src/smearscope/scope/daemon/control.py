"""Checks the control token. During a consultation, only its holder can use the microscope."""

import secrets
import time

from smearscope.errors import RefusedError
from smearscope.scope.daemon.messages import Grant

LEASE_S = 15  # without a renewal, so that a lost station cannot keep the microscope


class Control:
    """Records who has the token, and until when."""

    def __init__(self) -> None:
        self.grant: Grant | None = None
        self._until_s = 0.0

    @property
    def lapsed(self) -> bool:
        """Say whether the token has gone too long without a renewal."""
        return self.grant is not None and time.monotonic() > self._until_s

    def check(self, token: str | None) -> None:
        """Raise unless a command with this token may use the microscope."""
        if self.grant is None:
            if token is not None:
                raise RefusedError("That consultation or live view no longer has the microscope.")
        elif not secrets.compare_digest((token or "").encode(), self.grant.new_token.encode()):
            raise RefusedError(
                "The microscope is in a consultation or a live view, and "
                f"{self.grant.holder or 'nobody'} has control."
            )

    def give(self, grant: Grant) -> None:
        """Give or renew control."""
        self.grant, self._until_s = grant, time.monotonic() + LEASE_S
