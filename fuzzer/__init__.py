"""The hunt: generate, check, confirm, reduce, blame, group, store."""
