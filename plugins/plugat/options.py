"""How an option is declared: once, as a field of a dataclass.

The command line (`plugat_cli.options`) and the HTTP API (`plugat_service.api.options`) both build their
options from these declarations, so they share the defaults, help and limits.
"""

import dataclasses
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import UnionType
from typing import Any, TypeVar, cast, get_args, get_origin

from plugat.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Option:
    help: str
    least: float = -math.inf
    most: float = math.inf
    exclusive: bool = False  # `least` and `most` are themselves refused
    choices: tuple[str, ...] = ()
    flag: str | None = None  # on the command line, if it is not the field's name
    metavar: str | None = None
    group: str | None = None  # its heading in `--help-all`. An option with none is shown by `--help`.

    @property
    def limits(self) -> str:
        """Such as "from 1 to 100". Empty if any number will do."""
        if self.exclusive:
            return f"above {self.least:,.10g} and below {self.most:,.10g}"
        if self.most < math.inf:
            return f"from {self.least:,.10g} to {self.most:,.10g}"
        return f"at least {self.least:,.10g}" if self.least > -math.inf else ""

    def admits(self, number: float) -> bool:
        on_edge = number in (self.least, self.most)
        return (
            self.least <= number <= self.most and not (self.exclusive and on_edge) and abs(number) < math.inf
        )


def option(default: T, help: str, least: float = -math.inf, most: float = math.inf, **more: Any) -> T:
    """A dataclass field that is an option. `more` are further fields of `Option`."""
    metadata = {"option": Option(help, least, most, **more)}
    if isinstance(default, dict):
        return cast(T, dataclasses.field(default_factory=default.copy, metadata=metadata))
    return dataclasses.field(default=default, metadata=metadata)


def options_of(owner: Any) -> Iterator[tuple[dataclasses.Field[Any], Option]]:
    """The fields of a dataclass that are options, each with its declaration."""
    return ((field, field.metadata["option"]) for field in dataclasses.fields(owner) if field.metadata)


def value_type(field: dataclasses.Field[Any]) -> Any:
    """`int` for `int | None`, `tuple` for `tuple[str, ...]`, and so on."""
    kind = get_args(field.type)[0] if isinstance(field.type, UnionType) else field.type
    return get_origin(kind) or kind


def check_options(owner: Any) -> None:
    """Refuse values that are out of range. Call it from `__post_init__`.

    It also puts choices in lower case, and turns a list or a single string into a tuple where one is due.
    """
    for field, declared in options_of(owner):
        if (value := getattr(owner, field.name)) is None:
            continue
        kind = value_type(field)
        if kind is tuple:
            value = tuple(dict.fromkeys([value] if isinstance(value, str) else value))
        elif declared.choices:
            value = choose(field.name, value, declared.choices)
        elif kind in (int, float, Mapping):
            for number in value.values() if kind is Mapping else [value]:
                if not declared.admits(number) or (kind is int and number != int(number)):
                    whole = "a whole number " * (kind is int)
                    raise InputError(f"{field.name} must be {whole}{declared.limits}, not {number!r}.")
        object.__setattr__(owner, field.name, value)


def choose(what: str, value: str, choices: tuple[str, ...]) -> str:
    """The choice that `value` names, in any letter case."""
    if (name := value.strip().lower()) not in choices:
        raise InputError(f"There is no {what} {value[:40]!r}. Choose from: {', '.join(choices)}.")
    return name
