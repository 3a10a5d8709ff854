"""Write a signed result as a FHIR R4 DiagnosticReport, and send it."""

import ssl
from typing import Any

import httpx
import truststore

from smearscope.assays.rules import Measure
from smearscope.errors import RefusedError
from smearscope.lab.messages.outbox import RETRACTION, Message
from smearscope.lab.records import Signature
from smearscope.lab.settings import LabSettings

MEDIA_TYPE = "application/fhir+json"
_TERMS = "http://terminology.hl7.org/CodeSystem"
_RESULTS = "urn:smearscope:result"  # the same local codes as in HL7, such as "WHO/IUATLD 2+"
_INTERPRETATIONS = {  # an interpretation's code in HL7's own system, and in SNOMED CT
    "positive": ("POS", "10828004"),
    "negative": ("NEG", "260385009"),
    "indeterminate": ("IND", "82334004"),
    "abnormal": ("A", "263654008"),
}


def report(
    signature: Signature, patient_system: str, is_retraction: bool = False
) -> dict[str, Any]:
    """Return a DiagnosticReport that contains its observation, its specimen and its patient."""
    specimen, rules = signature.specimen, signature.rules
    status = "corrected" if signature.revision > 1 else "final"
    known = specimen.has_patient
    shared = {
        "status": "entered-in-error" if is_retraction else status,
        "code": _concept("http://loinc.org", *rules.test),
        "subject": {"reference": "#patient"} if known else None,
        "effectiveDateTime": (specimen.collected_on or signature.scanned_at).isoformat(),
        "issued": signature.signed_at.isoformat(),
    }
    interpretation, snomed = _INTERPRETATIONS.get(signature.interpretation or "", (None, None))
    codes = [
        (_RESULTS, signature.result_code),
        *([("http://snomed.info/sct", snomed)] if snomed else []),
    ]
    observation = shared | {
        "resourceType": "Observation",
        "id": "result",
        "specimen": {"reference": "#specimen"},
        "valueCodeableConcept": {
            "coding": [{"system": system, "code": code} for system, code in codes],
            "text": signature.wording,
        },
        "interpretation": _interpreted(interpretation),
        "component": list(map(_component, signature.measures)),
    }
    sample = {
        "resourceType": "Specimen",
        "id": "specimen",
        "accessionIdentifier": {"value": signature.slide_id},
        "type": _concept(f"{_TERMS}/v2-0487", *rules.specimen),
    }
    patient = {
        "resourceType": "Patient",
        "id": "patient",
        "identifier": specimen.patient_id
        and [{"system": patient_system, "value": specimen.patient_id}],
        "name": [{"family": specimen.family_name, "given": [specimen.given_name]}],
        "gender": specimen.sex,
        "birthDate": specimen.birth_date and specimen.birth_date.isoformat(),
    }
    test_data = _concept(f"{_TERMS}/v3-ActReason", "HTEST")["coding"]
    return _without_empty_values(
        {
            "resourceType": "DiagnosticReport",
            "id": signature.scan_id,
            "meta": {"security": test_data if signature.simulated else None},
            "contained": [observation, sample, patient if known else None],
            "identifier": [
                {"system": "urn:ietf:rfc:3986", "value": f"urn:uuid:{signature.scan_id}"}
            ],
            "basedOn": [{"identifier": {"value": specimen.order_number}}],
            "category": [_concept(f"{_TERMS}/v2-0074", *rules.department)],
            **shared,
            "performer": [{"display": signature.laboratory}],
            "resultsInterpreter": [{"display": signature.signer}],
            "specimen": [{"reference": "#specimen"}],
            "result": [{"reference": "#result"}],
            "conclusion": RETRACTION
            if is_retraction
            else "\n".join([signature.wording, *signature.notes]),
        }
    )


def send(outgoing: Message, lab: LabSettings, timeout_s: float) -> None:
    """PUT a report to its scan's ID, so that a repeat or an amendment makes no second one."""
    signature, is_retraction = outgoing
    url = f"{str(lab.fhir_url).rstrip('/')}/DiagnosticReport/{signature.scan_id}"
    body = report(signature, lab.fhir_patient_system, is_retraction)
    tls = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # which trusts a hospital's own authority
    headers = {"Content-Type": MEDIA_TYPE, "Accept": MEDIA_TYPE}
    if lab.fhir_token:
        headers["Authorization"] = f"Bearer {lab.fhir_token}"
    try:
        reply = httpx.put(url, json=body, headers=headers, verify=tls, timeout=timeout_s)
    except httpx.HTTPError as error:
        raise ConnectionError(str(error) or type(error).__name__) from error
    if not reply.is_success:
        kind = ConnectionError if reply.is_server_error else RefusedError
        raise kind(f"HTTP {reply.status_code} {reply.text[:200]}")


def _component(measure: Measure) -> dict[str, Any]:
    quantity = {"value": measure.value, "system": "http://unitsofmeasure.org", "code": measure.unit}
    value = {"valueQuantity": quantity} if measure.unit else {"valueInteger": measure.value}
    flag = _interpreted("A" * measure.is_abnormal)
    return {"code": {"text": measure.name}, **value, "interpretation": flag}


def _interpreted(code: str | None) -> list[dict[str, Any]]:
    return [_concept(f"{_TERMS}/v3-ObservationInterpretation", code)] if code else []


def _concept(system: str, code: str, display: str | None = None) -> dict[str, Any]:
    return {"coding": [{"system": system, "code": code, "display": display}]}


def _without_empty_values(value: Any) -> Any:
    """Remove empty values at every depth, because FHIR forbids them."""
    empty: tuple = (None, "", [], {})
    if isinstance(value, dict):
        return {
            key: kept
            for key, each in value.items()
            if (kept := _without_empty_values(each)) not in empty
        }
    if isinstance(value, list):
        return [kept for each in value if (kept := _without_empty_values(each)) not in empty]
    return value
