"""HL7 v2.5 ORU^R01, and its delivery over MLLP."""

import socket
import time
from datetime import date, datetime

from smearscope.errors import RefusedError
from smearscope.scope.assays.review import NEGATIVE, POSITIVE
from smearscope.scope.laboratory.records import Signature
from smearscope.scope.laboratory.settings import LabSettings

_ESCAPES = str.maketrans(
    {mark: f"\\{letter}\\" for mark, letter in zip("|^~\\&", "FSRET", strict=True)}
    | {chr(code): " " for code in range(32)}
)
_START, _END = b"\x0b", b"\x1c\r"
_LONGEST_REPLY = 100_000
Value = str | float | date | tuple[str, ...] | None


def control_id(signature: Signature) -> str:
    """The same at every attempt, so that a receiver can drop a repeat."""
    return f"{signature.scan_id.replace('-', '')[:16]}.{signature.revision}"


def message(signature: Signature, lab: LabSettings) -> str:
    specimen, standing, rules = signature.specimen, signature.standing, signature.rules
    test, status = (*rules.test, "LN"), "C" if signature.revision > 1 else "F"
    header: dict[int, Value] = {
        3: "Smearscope",
        4: signature.laboratory,
        5: lab.hl7_application,
        6: lab.hl7_facility,
        7: signature.signed_at,
        9: ("ORU", "R01", "ORU_R01"),
        10: control_id(signature),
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
            7: specimen.collected_on,
            22: signature.signed_at,
            24: rules.department.code,
            25: status,
        },
    )
    for number, text in enumerate(signature.notes, 1):
        add("NTE", {1: number, 3: text})
    flag = "A" if standing.result in POSITIVE else "N" if standing.result in NEGATIVE else None
    coded = " ".join(filter(None, [signature.scale, signature.symbol])), signature.wording, "L"
    observations: list[dict[int, Value]] = [{2: "CWE", 3: test, 5: coded, 8: flag}]
    for measure in signature.measures:
        observations.append({2: "NM", 3: (*measure[:2], "L"), 5: measure.value, 6: measure.unit})
    for number, each in enumerate(observations, 1):
        add(
            "OBX",
            each | {1: number, 11: status, 16: ("", signature.signer), 19: signature.scanned_at},
        )
    add("SPM", {1: 1, 2: ("", signature.slide_id), 4: (*rules.specimen, "HL70487")})
    return "".join(f"{segment}\r" for segment in segments)


def send(signature: Signature, lab: LabSettings, timeout_s: float) -> None:
    """Returns only once this very message has been acknowledged."""
    deadline_s, reply = time.monotonic() + timeout_s, b""
    with socket.create_connection((lab.hl7_host, lab.hl7_port), timeout_s) as link:
        link.sendall(_START + message(signature, lab).encode() + _END)
        while _END not in reply:
            part = link.recv(4096)
            if (
                not part
                or len(reply := reply + part) > _LONGEST_REPLY
                or time.monotonic() > deadline_s
            ):
                raise ConnectionError("no acknowledgement came")
    lines = reply.decode(errors="replace").splitlines()
    answer = next((line.split(line[3]) for line in lines if line[:3] == "MSA" and line[3:]), [])
    if answer[2:3] != [control_id(signature)]:
        raise ConnectionError("the acknowledgement is not for this message")
    if answer[1] not in ("AA", "CA"):
        raise RefusedError(
            " ".join([answer[1], *answer[3:4], *(e for e in lines if e[:3] == "ERR")])
        )


def _fields(fields: dict[int, Value], first: int) -> str:
    return "|".join(_field(fields.get(number)) for number in range(first, max(fields) + 1))


def _field(value: Value) -> str:
    if isinstance(value, date):
        return f"{value:%Y%m%d%H%M%S%z}" if isinstance(value, datetime) else f"{value:%Y%m%d}"
    parts = value if isinstance(value, tuple) else ("" if value is None else str(value),)
    # Two bare quotes would tell the receiver to erase what it holds.
    return "^".join("''" if part == '""' else part.translate(_ESCAPES) for part in parts)
