"""Fields of a request's body, built from the options that a dataclass declares."""

import math
from typing import Annotated, Any, TypeVar, get_type_hints

from pydantic import BaseModel, BeforeValidator, Field, create_model

from plugat.options import Option, options_of, value_type

Body = TypeVar("Body", bound=BaseModel)


def with_options(name: str, base: type[Body], owner: type[Any]) -> type[Body]:
    """A body with the fields of `base`, and one more for each option of `owner`."""
    types, defaults = get_type_hints(owner), owner()
    as_tuple = BeforeValidator(lambda value: tuple(value) if isinstance(value, list) else value)
    fields: dict[str, Any] = {}
    for field, declared in options_of(owner):
        limits = _limits(declared) if value_type(field) in (int, float) else {}
        fields[field.name] = (
            Annotated[types[field.name], Field(**limits), as_tuple],
            Field(getattr(defaults, field.name), description=declared.help),
        )
    assert not fields.keys() & base.model_fields.keys(), "an option has the name of a request's own field"
    return create_model(name, __base__=base, **fields)


def _limits(declared: Option) -> dict[str, Any]:
    names = ("gt", "lt") if declared.exclusive else ("ge", "le")
    bounds = zip(names, (declared.least, declared.most), strict=True)
    return {name: bound for name, bound in bounds if math.isfinite(bound)}
