"""Hunts: the work that workers do, and its scheduling."""
