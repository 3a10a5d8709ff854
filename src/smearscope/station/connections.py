"""Limits on connections that ask for nothing, so that they cannot use up the station's sockets."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

# Together well under the 1,024 files that a process may usually have open.
MOST_CONNECTIONS, ACCEPTED_AT_ONCE = 400, 64
_FIRST_REQUEST_S = 20


class LimitedConnection(H11Protocol):
    """An HTTP connection that is closed if it makes no request, which uvicorn's is not."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._opened_s = self.loop.time()
        self._deadline = self.loop.call_later(_FIRST_REQUEST_S, self._close_if_idle)
        if len(self.connections) > MOST_CONNECTIONS:
            own_kind = (each for each in self.connections if isinstance(each, LimitedConnection))
            idle = (each for each in own_kind if each._is_idle)
            min(idle, key=lambda each: each._opened_s, default=self).transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    @property
    def _is_idle(self) -> bool:
        awaits_request = self.cycle is None or self.cycle.response_complete
        return awaits_request and not self.transport.is_closing()

    def _close_if_idle(self) -> None:
        # A connection that has become a WebSocket has left this set.
        if self.cycle is None and self in self.connections:
            self.transport.abort()
