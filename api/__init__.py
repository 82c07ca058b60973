"""The REST API and the triage pages."""
