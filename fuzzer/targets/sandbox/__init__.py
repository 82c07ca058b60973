"""Runs a compiler in processes of its own, with limits, so that its failures are only results."""
