"""Brings a comparison's folder of format 1 up to format 2."""

from __future__ import annotations

from pathlib import Path

# Format 1 could cut translations short, and split every language for BLEU as if it were English.
_OUTDATED = ("scores", "runs/*/seed*/dev", "runs/*/seed*/tests", "runs/*/seed*/references")


def migrate(root: Path) -> None:
    """Keeps the data and the models, and marks each translation and score as still to do."""
    for folder in _OUTDATED:
        for record in list(root.glob(f"{folder}/*.done.json")):
            record.unlink()
