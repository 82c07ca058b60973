"""Errors that reach the user as a message, never as a traceback."""


class UserError(Exception):
    """Something that the user can put right: bad usage, a bad file, a missing tool."""


class InvalidHloError(UserError):
    """The program is malformed or breaks a shape rule."""


class UnsupportedError(UserError):
    """The program is valid, but uses something that cannot be run here."""


class LimitError(UnsupportedError):
    """The program is past one of the limits in `compiler.hlo.limits`."""
