"""The test's name in both kinds of message."""

LOINC = "11477-7"
LOINC_NAME = "Microscopic observation [Identifier] in Sputum by Acid fast stain"
