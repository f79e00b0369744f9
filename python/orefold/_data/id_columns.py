"""This module finds text columns whose values hardly repeat. A model could only memorise them, so they are left out."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

from orefold._config import current_settings
from orefold._data.categories import MAX_CATEGORIES, Categories, require_few_enough
from orefold._sources.names import numbered_names

IdColumns = Mapping[str, int]  # Each name has its position among the columns that the fit was given.

_Column = TypeVar("_Column")

_LEAST_VALUES = 50  # In a smaller table, the values of any column may well be distinct.
_LEAST_DISTINCT_PERCENT = 90


def find_id_columns(
    names: Sequence[str], parts: Sequence[Categories], value_counts: Sequence[Mapping[str, int]]
) -> dict[str, int]:
    """Finds the id columns of all parts together.

    Each part has counted the values of its columns that may be left out.
    """
    found = {}
    for position, name in enumerate(names):
        count = sum(counts.get(name, 0) for counts in value_counts)
        if count < _LEAST_VALUES:
            continue
        distinct = len(_distinct_values(name, parts))
        if distinct > MAX_CATEGORIES or 100 * distinct >= _LEAST_DISTINCT_PERCENT * count:
            found[name] = position
    if not found or len(found) < len(names):
        return found
    for name in names:
        require_few_enough(name, _distinct_values(name, parts))
    current_settings().tell("Every column looks like ids. They are used, but will say little about new rows.", False)
    return {}


def _distinct_values(name: str, parts: Sequence[Categories]) -> set[Any]:
    """Collects a column's values from all parts, and stops once they are more than the limit."""
    distinct: set[Any] = set()
    for categories in parts:
        distinct.update(categories.get(name, ()))
        if len(distinct) > MAX_CATEGORIES:
            break
    return distinct


def warn_of_id_columns(names: Iterable[str]) -> None:
    for name in names:
        text = f"Column {name!r} has so many distinct values that it looks like ids, and is left out."
        remedy = "To use it, name it in --columns, in the columns= of of.scan, or in categorical_features."
        current_settings().tell(f"{text} {remedy}", False)


def without_ids(columns: Sequence[_Column], id_columns: IdColumns) -> list[_Column]:
    """Removes the id columns by their positions in the fit, whatever their names are."""
    positions = set(id_columns.values())
    return [column for position, column in enumerate(columns) if position not in positions]


def with_ids(names: Sequence[str], id_columns: IdColumns) -> list[str]:
    """Returns the names of all the columns that the fit was given, in their order."""
    given = list(names)
    for name in sorted(id_columns, key=id_columns.__getitem__):
        given.insert(id_columns[name], name)
    return given


def numbered_features(count: int, id_columns: IdColumns) -> list[str]:
    """Returns names for unnamed columns, which keep the numbers that they had beside the ids."""
    names = numbered_names(count + len(id_columns))
    return without_ids(names, id_columns)[:count] if id_columns else names
