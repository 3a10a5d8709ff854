"""The differential count of a blood smear."""
