"""This module constrains an estimator's parameters. A value is valid if it meets any one of its constraints."""

import dataclasses
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from orefold._errors import InputTypeError


@dataclasses.dataclass(frozen=True)
class Constraint:
    """A constraint tests a parameter's value, and describes what it accepts for an error message."""

    description: str
    accepts: Callable[[Any], bool]


def interval(
    kind: type, low: float, high: float | None, closed: Literal["left", "right", "both", "neither"]
) -> Constraint:
    """Accepts a range. `kind` is `Integral`, `Real`, or `float` for a share that must not be taken for a count."""
    top, has_low, has_high = math.inf if high is None else high, closed in ("left", "both"), closed in ("right", "both")

    def accepts(value: Any) -> bool:
        if not isinstance(value, Integral if kind is Integral else Real) or (
            kind is float and isinstance(value, Integral)
        ):
            return False
        number: Any = value
        return bool((low <= number if has_low else low < number) and (number <= top if has_high else number < top))

    bounds = f"{'[' if has_low else '('}{low}, {top}{']' if has_high else ')'}"
    return Constraint(f"{'an int' if kind is Integral else 'a float'} in the range {bounds}", accepts)


def whole(least: int, most: int = 2**63 - 1) -> Constraint:
    return interval(Integral, least, most, closed="both")


def one_of(*names: str) -> Constraint:
    return Constraint(f"one of {', '.join(map(repr, names))}", lambda value: isinstance(value, str) and value in names)


def instance_of(*kinds: type) -> Constraint:
    return Constraint(" or ".join(f"a {kind.__name__}" for kind in kinds), lambda value: isinstance(value, kinds))


def _is_array_like(value: Any) -> bool:
    is_sized = any(hasattr(value, name) for name in ("__len__", "shape", "__array__"))
    return is_sized and not (np.isscalar(value) or hasattr(value, "tocsr"))


NONE = Constraint("None", lambda value: value is None)
BOOLEAN = Constraint("True or False", lambda value: isinstance(value, bool | np.bool_))
ARRAY_LIKE = Constraint("an array or a list", _is_array_like)
CALLABLE = Constraint("a callable", callable)
NOT_NEGATIVE = interval(Real, 0, None, closed="left")
VERBOSITIES = [interval(Integral, 0, None, closed="left"), BOOLEAN]
RANDOM_STATES = [interval(Integral, 0, 2**32 - 1, closed="both"), instance_of(np.random.RandomState), NONE]
JOBS = [Constraint("an int other than 0", lambda value: isinstance(value, Integral) and value != 0), NONE]
DEVICES = [instance_of(str, list, tuple)]

Constraints = Mapping[str, Sequence[Constraint]]


def check_parameters(estimator: object, names: Collection[str], constraints: Constraints) -> None:
    for name in names:
        value, allowed = getattr(estimator, name), constraints.get(name)
        if allowed is not None and not any(constraint.accepts(value) for constraint in allowed):
            choices = " or ".join(constraint.description for constraint in allowed)
            raise InputTypeError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {choices}. Got {value!r} instead."
            )
