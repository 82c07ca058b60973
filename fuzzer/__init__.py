"""The hunt: generate, check, confirm, reduce, blame, group, store."""

VERSION = "0.2.0"
