"""The rows that a model of neighbours searches, and how a question reaches them."""

from typing import Any, NamedTuple

from orefold import _core
from orefold._arrays import is_mapped_file, is_on_gpu, like_input, on_host
from orefold._config import current_settings, engine_settings
from orefold._inputs import Rows


class Plain(NamedTuple):
    """Encoded rows of floats, one after another, on the host or a GPU. A dropped row is all NaN."""

    values: Any
    is_mapped: bool
    magnitude: float = 0  # Of the largest value. Only queries need it.


def encode(
    rows: Rows, device: str, metric: str, how: _core.FeatureOptions | _core.Features
) -> tuple[Plain, _core.Encoded]:
    """Where the rows lie. An array that needs no change is not copied."""
    arguments = _core.Metric[metric], rows.array is not None
    with rows.job(device if is_on_gpu(rows.array) else "cpu") as job:
        if isinstance(how, _core.Features):
            encoded = _core.encode_queries(job, *arguments, how)
        else:
            encoded = _core.encode_references(job, *arguments, how)
    if encoded.copy is not None:
        return Plain(like_input(encoded.copy, rows.array), encoded.is_mapped, encoded.magnitude), encoded
    values = on_host(rows.array) if device == "cpu" else rows.array
    return Plain(values, is_mapped_file(values), encoded.magnitude), encoded


class References:
    """With what the last device to search them has prepared: a tree, or a copy on the GPU."""

    def __init__(self, rows: Plain) -> None:
        self.rows = rows
        self._prepared: tuple[str, _core.References, Plain] | None = None

    def prepare(self, device: str) -> tuple[_core.References, Plain]:
        prepared = self._prepared
        if prepared is None or prepared[0] != device:
            self._prepared = None
            rows = self.rows._replace(values=on_host(self.rows.values)) if device == "cpu" else self.rows
            with engine_settings(device) as settings:
                references, copy = _core.prepare_references(_job(rows, settings))
            self._prepared = prepared = device, references, rows if copy is None else Plain(copy, False)
        return prepared[1:]

    def ask(self, device: str, question: _core.NeighborQuestion, queries: Plain | None, known: Any) -> tuple[Any, Any]:
        """Doubles and integers, where the queries are. Without any, the references are the queries."""
        if device == "auto" and queries is not None and is_on_gpu(queries.values) and not is_on_gpu(self.rows.values):
            device = f"cuda:{queries.values.__dlpack_device__()[1]}"
        references, rows = self.prepare(device)
        asked = queries or (rows if device == "cpu" else self.rows)
        with engine_settings(device) as settings:
            job = _job(rows, settings)
            doubles, integers = _core.ask_neighbors(job, references, question, *asked, known)
        return like_input(doubles, asked.values), like_input(integers, asked.values)


def _job(rows: Plain, settings: _core.Settings) -> _core.Job:
    source = _core.array_source(rows.values, None, [], rows.is_mapped, current_settings().memory_limit)
    return _core.Job(source, settings, current_settings().scatter_seed)
