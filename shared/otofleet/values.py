"""The base of every value that crosses a boundary."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from otofleet.errors import InputError

Model = TypeVar("Model", bound=BaseModel)


class Value(BaseModel):
    """Checked on construction and frozen. Unknown fields, NaN and infinity are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, hide_input_in_errors=True)


def first_problem(error: ValidationError) -> str:
    """One line naming the field and the cause. It omits the value, which may be health data or a token."""
    problem = error.errors(include_input=False)[0]
    field = ".".join(str(part) for part in problem["loc"])
    return f"{field}: {problem['msg']}" if field else problem["msg"]


def checked(kind: type[Model], **fields: Any) -> Model:
    """Build a value from what a user typed."""
    try:
        return kind(**fields)
    except ValidationError as error:
        raise InputError(first_problem(error)) from error
