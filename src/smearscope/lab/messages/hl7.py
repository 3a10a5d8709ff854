"""Write a signed result as an HL7 v2.5 ORU^R01 message, and send it over MLLP."""

import asyncio
import hashlib
from contextlib import closing
from datetime import date, datetime

from hl7.mllp import InvalidBlockError, open_hl7_connection

from smearscope.errors import RefusedError
from smearscope.lab.messages.outbox import RETRACTION, Message
from smearscope.lab.records import Signature
from smearscope.lab.settings import LabSettings

_ESCAPES = str.maketrans(
    {mark: f"\\{letter}\\" for mark, letter in zip("|^~\\&", "FSRET", strict=True)}
    | {chr(code): " " for code in range(32)}
)
_LONGEST_REPLY = 100_000
_LONGEST_FACILITY = 20  # in the header; OBX-15 has the whole name
_FLAGS = {"positive": "A", "negative": "N", "indeterminate": "IND", "abnormal": "A"}
Value = str | float | date | tuple[str, ...] | None


def control_id(signature: Signature, is_retraction: bool = False) -> str:
    """Return a message's ID, which is the same at every attempt so that a repeat can be dropped.

    It depends on the time of signing, because a restored archive may use a revision's number again.
    """
    digest = hashlib.sha256(f"{signature.signed_at.timestamp()} {is_retraction}".encode())
    return f"{signature.scan_id[:8]}{digest.hexdigest()[:8]}.{signature.revision}"


def message(signature: Signature, lab: LabSettings, is_retraction: bool = False) -> str:
    """Return the text of the message that reports a signed result, or retracts it."""
    specimen, rules = signature.specimen, signature.rules
    test, status = (*rules.test, "LN"), "C" if signature.revision > 1 else "F"
    # Tables 0123 and 0085: the order has no result, and the observations were wrong.
    order_status, status = ("X", "W") if is_retraction else (status, status)
    header: dict[int, Value] = {
        3: "Smearscope",
        4: signature.laboratory[:_LONGEST_FACILITY].strip(),
        5: lab.hl7_application,
        6: lab.hl7_facility,
        7: signature.signed_at,
        9: ("ORU", "R01", "ORU_R01"),
        10: control_id(signature, is_retraction),
        11: "T" if signature.simulated else "P",
        12: "2.5",
        18: "UNICODE UTF-8",
    }
    segments = ["MSH|^~\\&|" + _fields(header, first=3)]

    def add(name: str, fields: dict[int, Value]) -> None:
        segments.append(f"{name}|{_fields(fields, first=1)}")

    if specimen.patient_id:  # a name alone must not pick a patient
        name = (specimen.family_name, specimen.given_name) if specimen.name else ("",) * 6 + ("U",)
        sex = (specimen.sex or "unknown")[0].upper()
        add("PID", {1: 1, 3: specimen.patient_id, 5: name, 7: specimen.birth_date, 8: sex})
    order: dict[int, Value] = {
        1: 1,
        2: specimen.order_number,
        3: signature.scan_id.replace("-", "")[:20],
        4: test,
    }
    add(
        "OBR",
        {
            **order,
            7: specimen.collected_on or signature.scanned_at,
            22: signature.signed_at,
            24: rules.department.code,
            25: order_status,
        },
    )
    for number, text in enumerate([RETRACTION] if is_retraction else signature.notes, 1):
        add("NTE", {1: number, 3: text})
    flag = _FLAGS.get(signature.interpretation or "")
    coded = signature.result_code, signature.wording, "L"
    observations: list[dict[int, Value]] = [{2: "CWE", 3: test, 5: coded, 8: flag}]
    for measure in signature.measures:
        figure: dict[int, Value] = {2: "NM", 3: (*measure[:2], "L"), 5: measure.value}
        observations.append(figure | {6: measure.unit, 8: "A" * measure.is_abnormal})
    origin: dict[int, Value] = {15: ("", signature.laboratory), 16: ("", signature.signer)}
    for number, each in enumerate(observations, 1):
        add("OBX", {**each, **origin, 1: number, 11: status, 19: signature.scanned_at})
    add("SPM", {1: 1, 2: ("", signature.slide_id), 4: (*rules.specimen, "HL70487")})
    return "".join(f"{segment}\r" for segment in segments)


def send(outgoing: Message, lab: LabSettings, timeout_s: float) -> None:
    """Send a message, and return only once that very message has been acknowledged."""
    signature, is_retraction = outgoing
    block = message(signature, lab, is_retraction).encode()
    try:
        reply = asyncio.run(asyncio.wait_for(_exchange(block, lab), timeout_s))
    except (TimeoutError, EOFError, ValueError, InvalidBlockError) as error:
        raise ConnectionError(f"no acknowledgement came from {lab.hl7_host}") from error
    lines = reply.decode(errors="replace").splitlines()
    answer = next((line.split(line[3]) for line in lines if line[:3] == "MSA" and line[3:]), [])
    if answer[2:3] != [control_id(signature, is_retraction)]:
        raise ConnectionError("the acknowledgement is not for this message")
    if answer[1] not in ("AA", "CA"):
        raise RefusedError(
            " ".join([answer[1], *answer[3:4], *(e for e in lines if e[:3] == "ERR")])
        )


async def _exchange(block: bytes, lab: LabSettings) -> bytes:
    reader, writer = await open_hl7_connection(lab.hl7_host, lab.hl7_port, limit=_LONGEST_REPLY)
    with closing(writer):
        writer.writeblock(block)
        return await reader.readblock()


def _fields(fields: dict[int, Value], first: int) -> str:
    return "|".join(_field(fields.get(number)) for number in range(first, max(fields) + 1))


def _field(value: Value) -> str:
    if isinstance(value, date):
        return f"{value:%Y%m%d%H%M%S%z}" if isinstance(value, datetime) else f"{value:%Y%m%d}"
    parts = value if isinstance(value, tuple) else ("" if value is None else str(value),)
    # Two bare quotes would tell the receiver to erase what it holds.
    return "^".join("''" if part == '""' else part.translate(_ESCAPES) for part in parts)
