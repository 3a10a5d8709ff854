"""FHIR R4 DiagnosticReport, and its delivery."""

from typing import Any

import httpx

from smearscope.errors import RefusedError
from smearscope.scope.assays.review import NEGATIVE, POSITIVE, Measure
from smearscope.scope.laboratory.records import Signature
from smearscope.scope.laboratory.settings import LabSettings

MEDIA_TYPE = "application/fhir+json"
_TERMS = "http://terminology.hl7.org/CodeSystem"


def report(signature: Signature) -> dict[str, Any]:
    """Self-contained: the observation, the specimen and the patient lie within it."""
    specimen, standing, rules = signature.specimen, signature.standing, signature.rules
    known = bool(specimen.patient_id or specimen.name)
    shared = {
        "status": "corrected" if signature.revision > 1 else "final",
        "code": _concept("http://loinc.org", *rules.test),
        "subject": {"reference": "#patient"} if known else None,
        "effectiveDateTime": (specimen.collected_on or signature.scanned_at).isoformat(),
        "issued": signature.signed_at.isoformat(),
    }
    senses = dict.fromkeys(POSITIVE, "POS") | dict.fromkeys(NEGATIVE, "NEG") | {"inadequate": "IND"}
    sense = senses.get(standing.result)
    observation = shared | {
        "resourceType": "Observation",
        "id": "result",
        "specimen": {"reference": "#specimen"},
        "valueCodeableConcept": {"text": signature.wording},
        "interpretation": sense and [_concept(f"{_TERMS}/v3-ObservationInterpretation", sense)],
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
        "identifier": [{"value": specimen.patient_id}],
        "name": [{"family": specimen.family_name, "given": [specimen.given_name]}],
        "gender": specimen.sex,
        "birthDate": specimen.birth_date and specimen.birth_date.isoformat(),
    }
    test_data = _concept(f"{_TERMS}/v3-ActReason", "HTEST")["coding"]
    return _pruned(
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
            "conclusion": "\n".join([signature.wording, *signature.notes]),
        }
    )


def send(signature: Signature, lab: LabSettings, timeout_s: float) -> None:
    """A PUT to the scan's ID, so a repeat or an amendment makes no second report."""
    url = f"{str(lab.fhir_url).rstrip('/')}/DiagnosticReport/{signature.scan_id}"
    headers = {"Content-Type": MEDIA_TYPE, "Accept": MEDIA_TYPE}
    if lab.fhir_token:
        headers["Authorization"] = f"Bearer {lab.fhir_token}"
    try:
        reply = httpx.put(url, json=report(signature), headers=headers, timeout=timeout_s)
    except httpx.HTTPError as error:
        raise ConnectionError(str(error) or type(error).__name__) from error
    if not reply.is_success:
        kind = ConnectionError if reply.is_server_error else RefusedError
        raise kind(f"HTTP {reply.status_code} {reply.text[:200]}")


def _component(measure: Measure) -> dict[str, Any]:
    quantity = {"value": measure.value, "system": "http://unitsofmeasure.org", "code": measure.unit}
    value = {"valueQuantity": quantity} if measure.unit else {"valueInteger": measure.value}
    return {"code": {"text": measure.name}, **value}


def _concept(system: str, code: str, display: str | None = None) -> dict[str, Any]:
    return {"coding": [{"system": system, "code": code, "display": display}]}


def _pruned(value: Any) -> Any:
    """FHIR forbids empty values."""
    empty: tuple = (None, "", [], {})
    if isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := _pruned(each)) not in empty}
    if isinstance(value, list):
        return [kept for each in value if (kept := _pruned(each)) not in empty]
    return value
