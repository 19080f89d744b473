"""Strict schemas for stored data, their validation and their canonical hash."""

import hashlib
import json
import re
from collections.abc import Mapping
from enum import Enum
from typing import Self

from pydantic import (
    AfterValidator,
    BaseModel,
    GetPydanticSchema,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails, core_schema

from lymphplanner.errors import InputError

_MAX_REPORTED_ERRORS = 5
_REQUIRE_ALL_KEYS = "require_all_keys"


class Schema(
    BaseModel,
    frozen=True,
    extra="forbid",
    allow_inf_nan=False,
    ser_json_inf_nan="constants",
    defer_build=True,
):
    """Base class of every stored record. Field names are stored keys: never rename one.

    A schema contains only other schemas, plain values and enums annotated with `map_enum_codes`.
    By convention, `from_value` and `to_value` convert from and to the in-memory class, field by
    field, so that renaming an in-memory field cannot change or drop stored data.
    """

    @model_validator(mode="after")
    def _check_required_keys(self, info: ValidationInfo) -> Self:
        if info.context == _REQUIRE_ALL_KEYS and (
            missing_keys := type(self).model_fields.keys() - self.model_fields_set
        ):
            raise ValueError(f"Missing key {', '.join(sorted(missing_keys))}")
        return self


def map_enum_codes[E: Enum](members_by_code: Mapping[str, E]) -> GetPydanticSchema:
    """Return an annotation that stores each enum member as its key in `members_by_code`.

    Raises `TypeError` if a member has no code.
    """
    codes = {member: code for code, member in members_by_code.items()}
    enum_type = type(next(iter(codes)))
    if missing_members := set(enum_type) - codes.keys():
        raise TypeError(f"members_by_code has no code for {missing_members}.")

    def decode_member(value: object) -> E:
        if isinstance(value, enum_type):
            return value
        if isinstance(value, str) and value in members_by_code:
            return members_by_code[value]
        expected_codes = ", ".join(map(repr, members_by_code))
        raise ValueError(f"Unknown value {value!r}. Use one of {expected_codes}")

    serializer = core_schema.plain_serializer_function_ser_schema(codes.__getitem__)
    return GetPydanticSchema(
        lambda *_: core_schema.no_info_plain_validator_function(
            decode_member, serialization=serializer
        )
    )


def require_pattern(pattern: str, message: str) -> AfterValidator:
    """Return an annotation that rejects, with `message`, text that does not match `pattern`."""

    def check_text(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(message)
        return text

    return AfterValidator(check_text)


def validate_content[S: Schema](
    content: object, schema: type[S], *, require_all_keys: bool = False
) -> S:
    """Validate the plain values in `content` against `schema`.

    `require_all_keys` is for content that the program wrote: it disables the schema's defaults.
    Raises `InputError` naming the invalid keys.
    """
    try:
        return schema.model_validate(
            content, context=_REQUIRE_ALL_KEYS if require_all_keys else None
        )
    except ValidationError as error:
        key_noun = "key" if require_all_keys else "setting"
        raise InputError(format_validation_error(error, key_noun)) from None


def format_validation_error(error: ValidationError, key_noun: str = "setting") -> str:
    """Describe the first errors by key path, with 1-based list indices: `peers > 1 > port`."""
    details = error.errors()[:_MAX_REPORTED_ERRORS]
    return " ".join(_format_error_details(each, key_noun) for each in details)


def hash_canonical_json(content: object) -> str:
    """Return the SHA-256 of `content` as ASCII JSON with sorted keys and no whitespace.

    `content` is a schema, or plain values that may contain schemas.
    """
    text = json.dumps(
        content,
        sort_keys=True,
        separators=(",", ":"),
        allow_nan=False,
        default=lambda schema: schema.model_dump(mode="json"),
    )
    return hashlib.sha256(text.encode("ascii")).hexdigest()


def _format_error_details(details: ErrorDetails, key_noun: str) -> str:
    key_path = " > ".join(str(key + 1 if isinstance(key, int) else key) for key in details["loc"])
    messages = {"extra_forbidden": f"Unknown {key_noun}", "missing": f"Missing {key_noun}"}
    message = messages.get(details["type"], details["msg"].removeprefix("Value error, "))
    return f"{key_path}: {message.rstrip('.')}." if key_path else f"{message.rstrip('.')}."
