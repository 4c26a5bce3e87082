"""The exceptions that mean "the user can fix this"."""

__all__ = ["InputError"]


class InputError(ValueError):
    """A file or an option that cannot be used. Commands print its message without a traceback."""


class Refusal(InputError, SystemExit):
    """Ends a stock command with one line and no traceback. A program can catch it as usual."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.code = f"onmt-lmm: error: {message}"
