"""XLA as a target, reached through jaxlib."""
