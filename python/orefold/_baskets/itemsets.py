from collections.abc import Iterable
from contextlib import nullcontext
from numbers import Integral, Real
from typing import Any, Literal

import pyarrow as pa

from orefold import _core
from orefold._baskets import reading
from orefold._cluster.mpi import collective
from orefold._config import Devices, current_settings, device_names, engine_settings
from orefold._errors import InputError, InputTypeError, as_input_errors
from orefold._sources.base import listing


def _count(value: Any, name: str) -> int | None:
    if value is not None and (not isinstance(value, Integral) or isinstance(value, bool)):
        raise InputTypeError(f"{name} must be a whole number, not {value!r}.")
    return None if value is None else max(min(int(value), 2**62), -(2**62))


def _number(value: Any, name: str) -> float:
    if not isinstance(value, Real) or isinstance(value, bool):
        raise InputTypeError(f"{name} must be a number, not {value!r}.")
    with as_input_errors():
        # A float32 of 0.07 is taken as the 0.07 that it prints, although it holds slightly more.
        return float(str(value) if hasattr(value, "dtype") else value)


def _share(value: Any, name: str) -> float | None:
    return None if value is None else _number(value, name)


def _choice(value: Any, name: str, choices: Any) -> Any:
    if not isinstance(value, str) or value not in choices.__members__:
        raise InputError(f"{name} must be one of {listing(list(choices.__members__))}, not {value!r}.")
    return choices[value]


def itemset_options(min_support: Any, min_count: Any, max_len: Any, kind: Any, algorithm: Any) -> _core.ItemsetOptions:
    options = _core.ItemsetOptions(
        _share(min_support, "min_support"),
        _count(min_count, "min_count"),
        _count(max_len, "max_len"),
        _choice(kind, "kind", _core.ItemsetKind),
        _choice(algorithm, "algorithm", _core.ItemsetAlgorithm),
    )
    options.check()
    return options


def rule_options(
    min_support: Any, min_confidence: Any, min_count: Any, min_lift: Any, consequent: Any, **counts: Any
) -> _core.RuleOptions:
    fixed = [] if consequent is None else reading.item_names(consequent, "consequent")
    if consequent is not None and not fixed:
        raise InputError("consequent has no items. Give at least one, or None.")
    options = _core.RuleOptions(
        _share(min_support, "min_support"),
        _count(min_count, "min_count"),
        _number(min_confidence, "min_confidence"),
        _share(min_lift, "min_lift"),
        consequent=fixed,
        **{name: _count(value, name) for name, value in counts.items()},
    )
    options.check()
    return options


@collective
def mine(data: Any, options: _core.ItemsetOptions | _core.RuleOptions, device: Any) -> pa.Table:
    device = device_names(device)
    read = reading.baskets(data)
    store, seed = read._store, current_settings().scatter_seed
    with (
        engine_settings(device) as settings,
        read._on_workers.link(device) if read._on_workers else nullcontext() as link,
    ):
        if isinstance(options, _core.RuleOptions):
            found = store.rules(options, settings, seed, link)
        else:
            found = store.itemsets(options, settings, seed, link)
    return pa.RecordBatchReader.from_stream(found).read_all()


@collective
def frequent_itemsets(
    baskets: Any,
    min_support: float | None = None,
    *,
    min_count: int | None = None,
    max_len: int | None = None,
    kind: Literal["all", "closed", "maximal"] = "all",
    algorithm: Literal["auto", "apriori", "eclat"] = "auto",
    device: Devices = "auto",
) -> pa.Table:
    """Find the sets of items that many baskets have.

    Parameters
    ----------
    baskets : what `orefold.baskets` returns, or takes with its defaults
    min_support : float, optional
        This is the least share of the baskets, above 0 and at most 1. Give this or `min_count`.
    min_count : int, optional
        This is the least number of baskets.
    max_len : int, optional
        Leave out longer itemsets. It does not change which are closed or maximal.
    kind : {"all", "closed", "maximal"}, default="all"
        A closed itemset has no superset with the same count, and a maximal one has none that is frequent.
    algorithm : {"auto", "apriori", "eclat"}, default="auto"
        `"eclat"` searches depth-first in memory. `"apriori"` takes passes, on a GPU too and on baskets of any size.
        Neither changes the result. Several ranks or workers use `"apriori"`.
    device : {"auto", "cpu", "cuda", "cuda:N"} or list of GPUs, default="auto"

    Returns
    -------
    pyarrow.Table
        The columns are `items`, `count` and `support`. Items ascend within a list. Rows go by length, and then by their
        items.
    """
    return mine(baskets, itemset_options(min_support, min_count, max_len, kind, algorithm), device)


@collective
def association_rules(
    baskets: Any,
    min_support: float | None = None,
    min_confidence: float = 0.8,
    *,
    min_count: int | None = None,
    min_lift: float | None = None,
    max_len: int | None = None,
    max_consequent_len: int | None = 1,
    consequent: Iterable[str | int] | str | int | None = None,
    top: int | None = None,
    device: Devices = "auto",
) -> pa.Table:
    """Find rules of the form: baskets with these items tend to have those too.

    Parameters
    ----------
    baskets : what `orefold.baskets` returns, or takes with its defaults
    min_support, min_count : optional
        This is the least share, or number, of baskets that have both sides. Give one of them.
    min_confidence : float, default=0.8
        This is the least share of the antecedent's baskets that have the consequent.
    min_lift : float, optional
        This is the least ratio of the confidence to the consequent's own support.
    max_len : int, optional
        A rule has at most this many items on both sides together.
    max_consequent_len : int or None, default=1
        A consequent has at most this many items, unless it is fixed. `None` allows any number.
    consequent : item or list of items, optional
        Keep only the rules with exactly this consequent.
    top : int, optional
        Keep only the first so many rules.
    device : {"auto", "cpu", "cuda", "cuda:N"} or list of GPUs, default="auto"

    Returns
    -------
    pyarrow.Table
        The columns are `antecedent`, `consequent`, `count`, `support`, `confidence`, `lift`, `leverage` and
        `conviction`, which is infinite at a confidence of 1. Rows go by lift and then count, both descending, and then
        by their sides.
    """
    counts = {"max_len": max_len, "max_consequent_len": max_consequent_len, "top": top}
    return mine(baskets, rule_options(min_support, min_confidence, min_count, min_lift, consequent, **counts), device)
