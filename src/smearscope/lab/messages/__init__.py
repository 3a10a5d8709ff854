"""Sending signed results to laboratory systems, by HL7 and FHIR."""
