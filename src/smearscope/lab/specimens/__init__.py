"""Specimens: each comes from a patient, and has slides and one result in force."""
