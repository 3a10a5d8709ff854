"""Takes messages from the outbox to where they are going, at least once each."""

from smearscope.errors import RefusedError
from smearscope.scope.archive.store import Archive
from smearscope.scope.exchange import fhir, hl7
from smearscope.scope.laboratory import outbox, settings

_TIMEOUT_S = 20


def deliver(archive: Archive, channel: settings.Channel, timeout_s: float = _TIMEOUT_S) -> None:
    """Until nothing is due, or the receiver cannot be reached."""
    state = None
    while state != "waiting":
        with archive.transaction() as db:
            lab = settings.load(db)
            due = outbox.next_due(db, channel) if channel in lab.channels else None
        if due is None:
            return
        state, problem = "delivered", None
        try:
            {"hl7": hl7.send, "fhir": fhir.send}[channel](due[1], lab, timeout_s)
        except (RefusedError, OSError, UnicodeError) as error:  # the last is a malformed host name
            state = "refused" if isinstance(error, RefusedError) else "waiting"
            problem = str(error)[:300]
        with archive.transaction(writing=True) as db:
            outbox.settle(db, due[0], state, problem)
