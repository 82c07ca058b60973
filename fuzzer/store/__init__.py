"""Findings and failures, in a database."""
