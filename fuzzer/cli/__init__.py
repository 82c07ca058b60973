"""Argument parsing and display. Each command imports what it needs, so that `--help` is quick."""
