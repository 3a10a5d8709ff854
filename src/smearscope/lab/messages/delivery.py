"""Send the messages in the outbox, each at least once."""

import logging

from smearscope.errors import RefusedError
from smearscope.lab import settings
from smearscope.lab.archive import identity
from smearscope.lab.archive.store import Archive
from smearscope.lab.messages import fhir, hl7, outbox

_TIMEOUT_S = 20


def deliver(archive: Archive, channel: settings.Channel, timeout_s: float = _TIMEOUT_S) -> None:
    """Send messages until none is due or the receiver cannot be reached. A copy sends nothing."""
    state = None
    while state != "waiting":
        with archive.transaction() as db:
            lab = settings.for_sending(db)
            may_send = channel in lab.channels and identity.is_live(db, archive.data)
            due = outbox.next_due(db, channel) if may_send else None
        if due is None:
            return
        row, message = due
        with archive.transaction(writing=True) as db:
            if not outbox.begin_attempt(db, row):
                continue
        state, problem = _send(channel, message, lab, timeout_s)
        with archive.transaction(writing=True) as db:
            outbox.record_attempt(db, row, state, problem and problem[:300])


def _send(
    channel: settings.Channel, message: outbox.Message, lab: settings.LabSettings, timeout_s: float
) -> tuple[str, str | None]:
    """Make one attempt, and return the message's new state with the reason for it."""
    try:
        {"hl7": hl7.send, "fhir": fhir.send}[channel](message, lab, timeout_s)
    except RefusedError as error:
        return "refused", str(error)
    except (OSError, UnicodeError) as error:  # the second is a malformed host name
        return "waiting", str(error)
    except Exception:  # one message that cannot be written must not hold up the others
        logging.getLogger(__name__).exception("A message could not be written")
        return "refused", "Smearscope could not write this message. The station's log says why."
    return "delivered", None
