"""The application: settings, acquisition, assays, archive, reports and commands."""
