"""This module defines the filter and the derived columns of a scan, as a value that a model or a cube saves."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from orefold import _core
from orefold._errors import FormatError, InputError, InputTypeError
from orefold._sources.sql_trees import parse

MAX_DERIVED = 1000


def name_of_condition(text: str) -> str:
    return f"The condition {_shortened(text)!r}"


def name_of_derived(name: str) -> str:
    return f"The expression for {name!r}"


def _shortened(text: str) -> str:
    return text if len(text) <= 80 else f"{text[:77]}..."


@dataclasses.dataclass(frozen=True)
class Expressions:
    """These are a row's conditions and derived columns, as checked SQL text, and the zone of their calendar."""

    where: tuple[str, ...] = ()
    derive: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Each may read those before it.
    # The first text file gave the inputs these types. Guesses for later files start from them.
    input_types: Mapping[str, str] = dataclasses.field(default_factory=dict)
    timezone: str | None = None  # Times that name an instant get this zone.

    @classmethod
    def of(cls, where: Any, derive: Any, timezone: Any = None) -> "Expressions":
        """Checks the arguments of `scan`."""
        conditions = [] if where is None else [where] if isinstance(where, str) else where
        if not (isinstance(conditions, list | tuple) and all(isinstance(text, str) for text in conditions)):
            raise InputTypeError(f"where must be a condition in SQL, as a string, or a list of them, not {where!r}.")
        if not isinstance(timezone, str | None):
            raise InputTypeError(f"timezone must be a name such as 'Europe/Oslo', not {timezone!r}.")
        checked = cls._checked(conditions, {} if derive is None else derive)
        return dataclasses.replace(checked, timezone=None if timezone is None else _core.time_zone_name(timezone))

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> "Expressions":
        """Checks saved expressions as strictly as given ones, since a file may come from anyone."""
        try:
            checked = cls.of(fields["where"], fields["derive"], fields["timezone"])
        except InputError as error:
            raise FormatError(f"A saved expression is not valid. {error}") from None
        return dataclasses.replace(checked, input_types=dict(fields["input_types"]))

    @classmethod
    def _checked(cls, where: Any, derive: Any) -> "Expressions":
        if not isinstance(derive, Mapping) or not all(
            isinstance(text, str) and text for text in (*derive, *derive.values())
        ):
            raise InputTypeError(f"derive must be a dict of names and SQL expressions, as strings, not {derive!r}.")
        if max(len(derive), len(where)) > MAX_DERIVED:
            raise InputError(f"There can be {MAX_DERIVED:,} derived columns at most, and as many conditions.")
        for text in where:
            parse(text, name_of_condition(text))
        for name, text in derive.items():
            parse(text, name_of_derived(name))
        return cls(tuple(where), dict(derive))

    def as_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def __bool__(self) -> bool:
        return bool(self.where or self.derive or self.timezone)

    def require_zone_of(self, cube: "Expressions") -> None:
        """Checks that these give no other zone than a cube's, since all of its rows must have one calendar."""
        if cube.timezone and self.timezone not in (None, cube.timezone):
            raise InputError(f"The cube's time zone is {cube.timezone}, and not {self.timezone}. Leave the latter out.")

    def without_filter(self) -> "Expressions":
        return dataclasses.replace(self, where=())

    def over(self, saved: "Expressions") -> "Expressions":
        """Adds those of a model or a cube. All conditions apply, and a given column replaces a saved one of its name.

        Other given columns come first, so that they can supply what a saved expression reads.
        """
        first = {name: text for name, text in self.derive.items() if name not in saved.derive}
        later = {name: self.derive.get(name, text) for name, text in saved.derive.items()}
        where = tuple(dict.fromkeys([*saved.where, *self.where]))
        return Expressions(
            where, first | later, {**saved.input_types, **self.input_types}, self.timezone or saved.timezone
        )
