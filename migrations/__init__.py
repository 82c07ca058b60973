"""Alembic migrations. The store applies them on first use."""
