"""A request's fields, from JSON, a form or the address. A wrong one is refused by its name."""

from __future__ import annotations

import json
from typing import Annotated, Any, Literal, TypeVar

from flask import request
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from onmt_lmm.errors import InputError

_Text = Annotated[str, Field(min_length=0)]  # With a constraint, pydantic checks the Unicode too.
_Code = Annotated[str, Field(min_length=1, max_length=100)]
_Terms = Annotated[
    dict[_Text, _Text], BeforeValidator(lambda v: json.loads(v) if isinstance(v, str) else v)
]


class Languages(BaseModel):
    source: _Code
    target: _Code
    terms: _Terms = {}


class Detect(BaseModel):
    q: _Text


class Translate(Languages):
    q: _Text | list[_Text]
    format: Literal["text", "html", ""] = "text"
    alternatives: int = Field(0, ge=0)
    confidence: bool = False


class Continue(Languages):
    q: _Text
    start: _Text


class Forms(Languages):
    q: _Text
    translation: _Text
    word: int


_Fields = TypeVar("_Fields", bound=BaseModel)


def read(fields: type[_Fields]) -> _Fields:
    given: Any = request.get_json() if request.is_json else request.values.to_dict()
    if not isinstance(given, dict):
        raise InputError("Invalid request: the JSON is not an object")
    try:
        return fields.model_validate({k: v for k, v in given.items() if v is not None})
    except ValidationError as error:
        fault = error.errors()[0]
        name = fault["loc"][0] if fault["loc"] else "a field's name"
        cause = (
            f"missing {name} parameter" if fault["type"] == "missing" else f"{name}: {fault['msg']}"
        )
        raise InputError(f"Invalid request: {cause}") from error
