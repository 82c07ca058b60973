"""Runs a case on a target and judges it."""
