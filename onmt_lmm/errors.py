"""The one exception that means "the user can fix this"."""

__all__ = ["InputError"]


class InputError(ValueError):
    """A file or an option that cannot be used. Commands print its message without a traceback."""
