"""This module lets a command take related options as one dataclass, where Typer wants a parameter for each."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give the command an option for each field of each parameter whose type is a dataclass.

    The command runs within the `surroundings()` of each group that has them.
    """
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and dataclasses.is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(parameter.annotation).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def grouped(**values: Any) -> None:
        with ExitStack() as stack:
            filled = {}  # The groups are kept apart from the values, since an option may have a group's name.
            for name, group in groups.items():
                filled[name] = group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
                if hasattr(group, "surroundings"):
                    stack.enter_context(filled[name].surroundings())
            command(**values, **filled)

    flat = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in parameters]
    grouped.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    grouped.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return grouped
