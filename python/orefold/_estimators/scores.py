"""This module checks a classifier's test labels against its classes."""

import warnings
from typing import Any

from orefold._data.unseen import respellings
from orefold._sources.base import listing

ALL_DROPPED = "Every row has a missing value, so on_missing='drop' leaves none to score."


def classes_with_unseen(trained: list[Any], given: list[Any]) -> list[Any]:
    """Returns a model's classes, followed by the given labels that it has never seen."""
    return list(dict.fromkeys([*trained, *given]))


def label_mismatch_message(given: list[Any], trained: list[Any]) -> str | None:
    """Returns a message if no label is one of the model's classes, which is usually a matter of spelling."""
    if not set(trained).isdisjoint(given):
        return None
    return f"None of the test labels {listing(given)} is among the training labels {listing(trained)}."


def warn_of_respelled_labels(given: list[Any], trained: list[Any]) -> None:
    if meant := respellings(given, trained):
        label, near = next(iter(meant.items()))
        text = f"The test label {label!r} is not among the training labels, so its rows count as wrong."
        warnings.warn(f"{text} Did you mean {near!r}?", stacklevel=4)
