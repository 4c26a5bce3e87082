"""Our lines in the toolkit's log."""

import logging

logger = logging.getLogger("onmt")


def note(message: str) -> None:
    logger.info("onmt-lmm: %s", message)


def warn(message: str) -> None:
    logger.warning("onmt-lmm: %s", message)
