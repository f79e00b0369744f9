from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from orefold._cli import options
from orefold._config import current_settings
from orefold._errors import InputError
from orefold._printable import counted
from orefold._progress import progress_bar

if TYPE_CHECKING:
    import pyarrow as pa

_BATCH_VALUES = 1 << 22
_CENTRE_RANGE = 10
_COUNTRIES = "US IN CN BR JP DE GB FR ID MX KR CA IT ES TR AU NL PL VN NG AR TH SE EG ZA CH NO CL KE NZ"
_STATUSES = (200, 206, 304, 404, 403, 500)
_CUSTOMERS = 1000
_USERS = 100_000
_ITEM_SEPARATORS = {".csv": ",", ".dat": " ", ".txt": " "}

Rows = Annotated[int, typer.Option(min=1, max=10**15, metavar="N", help="The number of rows.")]

app = typer.Typer(help="Write synthetic data.", no_args_is_help=True, rich_markup_mode=None)


def _batches(rows: int, width: int, make: Callable[[int, int], Any]) -> Iterator[Any]:
    """Yields batches from `make(first, count)`, which returns the next rows, of about `width` values each."""
    step = _BATCH_VALUES // width
    with progress_bar(current_settings().progress) as report:
        for first in range(0, rows, step):
            count = min(step, rows - first)
            yield make(first, count)
            if report:
                report("Writing", first + count, rows)


def _write(
    output: Path, schema: "pa.Schema", rows: int, make: Callable[[int, int], "pa.RecordBatch"], quiet: bool
) -> None:
    from orefold._cli.output import write_batches

    with options.RunOptions(quiet=quiet).config():
        write_batches(output, schema, rows, _batches(rows, len(schema), make))
    options.note(f"Wrote {counted(rows, 'row')} of {counted(len(schema), 'column')} to {output}.", quiet)


@app.command()
def blobs(
    rows: Rows,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="A .csv, .parquet, .xlsx or .npy file.")
    ],
    columns: Annotated[int, typer.Option(min=1, max=1 << 18, metavar="N", help="They are named c1, c2...")] = 8,
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="The number of blobs.")] = 8,
    seed: options.Seed = 0,
    quiet: options.Quiet = False,
) -> None:
    """Generate Gaussian blobs of float32.

    They have a spread of 1, around centres that are uniform between -10 and 10.
    """
    import numpy as np
    import pyarrow as pa

    from orefold._cli.destinations import check_destination
    from orefold._sources.names import numbered_names

    check_destination(output)
    current_settings().require_memory(12 * k * columns, "the centres")
    random = np.random.default_rng(seed)
    centres = random.uniform(-_CENTRE_RANGE, _CENTRE_RANGE, (columns, k)).astype(np.float32)
    schema = pa.schema([(name, pa.float32()) for name in numbered_names(columns)])

    def make(_first: int, count: int) -> pa.RecordBatch:
        values = random.standard_normal((columns, count), np.float32)
        values += centres[:, random.integers(k, size=count)]
        return pa.record_batch(list(values), schema)

    _write(output, schema, rows, make, quiet)


@app.command()
def baskets(
    rows: Annotated[int, typer.Option(min=1, max=10**15, metavar="N", help="The number of baskets.")],
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="FILE", help="A .csv or .dat file of lines, or .parquet.")
    ],
    items: Annotated[int, typer.Option(min=1, max=1 << 30, metavar="N", help="They are numbered from 0.")] = 1000,
    basket_size: Annotated[int, typer.Option(min=1, max=10_000, metavar="N", help="The mean.")] = 10,
    patterns: Annotated[int, typer.Option(min=1, max=100_000, metavar="N", help="The sets bought together.")] = 2000,
    pattern_size: Annotated[int, typer.Option(min=1, max=100, metavar="N", help="The mean.")] = 4,
    seed: options.Seed = 0,
    quiet: options.Quiet = False,
) -> None:
    """Generate shopping baskets.

    They are filled with parts of overlapping patterns, as in the model of Agrawal and Srikant.
    """
    import pyarrow as pa

    from orefold._atomic import replacing
    from orefold._cli.destinations import check_destination
    from orefold._cli.lists import as_lines
    from orefold._cli.output import write_batches
    from orefold._generators.baskets import BasketModel

    check_destination(output, (*_ITEM_SEPARATORS, ".parquet"))
    if basket_size < pattern_size:
        raise InputError(f"A basket holds at least one pattern, so --pattern-size must be at most {basket_size}.")
    model = BasketModel(items, basket_size, patterns, pattern_size, seed)
    with options.RunOptions(quiet=quiet).config():
        batches = _batches(rows, 4 * max(basket_size, pattern_size), model.baskets)
        if separator := _ITEM_SEPARATORS.get(output.suffix.lower()):
            with replacing(output) as stream:
                stream.writelines(as_lines(lists, separator) for lists in batches)
        else:
            schema = pa.schema([("items", pa.list_(pa.int32()))])
            write_batches(output, schema, rows, (pa.record_batch([lists], schema) for lists in batches))
    options.note(f"Wrote {counted(rows, 'basket')} to {output}.", quiet)


@app.command()
def loans(
    rows: Rows,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="A .csv, .parquet or .xlsx file.")],
    function: Annotated[int, typer.Option(metavar="1|7", help="1 goes by age, and 7 by disposable income.")] = 7,
    noise: Annotated[float, typer.Option(metavar="SHARE", help="Of the rows that get the other group.")] = 0,
    seed: options.Seed = 0,
    quiet: options.Quiet = False,
) -> None:
    """Generate applicants for loans in two groups, A and B.

    They follow the model of Agrawal, Imielinski and Swami.
    The columns elevel, car and zipcode are numbers that stand for categories.
    """
    import numpy as np
    import pyarrow as pa

    from orefold._cli.destinations import TYPED_SUFFIXES, check_destination
    from orefold._generators.loans import applicants

    check_destination(output, TYPED_SUFFIXES)
    if function not in (1, 7):
        raise InputError(f"--function must be 1 or 7, not {function}.")
    if not 0 <= noise <= 1:
        raise InputError(f"--noise must be between 0 and 1, not {noise}.")
    random = np.random.default_rng(seed)

    def make(_first: int, count: int) -> pa.RecordBatch:
        columns, is_b = applicants(random, count, function, noise)
        return pa.record_batch({**columns, "group": pa.array(["A", "B"]).take(is_b.astype(np.int8))})

    _write(output, make(0, 0).schema, rows, make, quiet)


@app.command()
def cdn_log(
    rows: Rows,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="A .csv, .parquet or .xlsx file.")],
    start: Annotated[datetime, typer.Option(metavar="DATE", help="The time of the first row.")] = datetime(2026, 1, 1),
    days: Annotated[int, typer.Option(min=1, max=36500, metavar="N", help="The time that the rows span.")] = 30,
    seed: options.Seed = 0,
    quiet: options.Quiet = False,
) -> None:
    """Generate a download log in time order.

    It has ts, country, customer, status, user, bytes and ms. A few members have most rows.
    """
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray

    from orefold._cli.destinations import TYPED_SUFFIXES, check_destination

    check_destination(output, TYPED_SUFFIXES)
    random = np.random.default_rng(seed)
    countries = pa.array(_COUNTRIES.split())
    whole_columns = [(name, pa.int64()) for name in ("customer", "status", "user", "bytes")]
    schema = pa.schema([("ts", pa.timestamp("s")), ("country", pa.string()), *whole_columns, ("ms", pa.float64())])

    def zipf(members: int, count: int, exponent: float = 1.1) -> NDArray[np.int64]:
        weights = np.arange(1, members + 1) ** -exponent
        return random.choice(members, count, p=weights / weights.sum())

    def make(first: int, count: int) -> pa.RecordBatch:
        seconds = (np.arange(first, first + count) * (days * 86400 / rows)).astype("timedelta64[s]")
        sizes = random.integers(100, 10**7, count)
        columns = {
            "ts": np.datetime64(start, "s") + seconds,
            "country": countries.take(zipf(len(countries), count)),
            "customer": 1 + zipf(_CUSTOMERS, count),
            "status": np.take(_STATUSES, zipf(len(_STATUSES), count, 2.5)),
            "user": 1 + zipf(_USERS, count),
            "bytes": sizes,
            "ms": np.round(sizes / 1e5 + random.lognormal(3, 0.5, count), 1),
        }
        return pa.record_batch(columns, schema)

    _write(output, schema, rows, make, quiet)


@app.command()
def star(
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="A .csv, .parquet or .xlsx file.")],
    scale: Annotated[float, typer.Option(metavar="FACTOR", help="From 0.001 to 1000. 1 gives 6 million rows.")] = 1,
    seed: options.Seed = 0,
    quiet: options.Quiet = False,
) -> None:
    """Generate lines of orders, shaped like the Star Schema Benchmark.

    Each line comes with its customer's and its supplier's city, nation and region, and with its part's maker, category
    and brand.
    """
    from orefold._cli.destinations import TYPED_SUFFIXES, check_destination
    from orefold._generators.star import StarModel

    check_destination(output, TYPED_SUFFIXES)
    if not 0.001 <= scale <= 1000:
        raise InputError(f"--scale must be between 0.001 and 1000, not {scale}.")
    model = StarModel(scale, seed)
    _write(output, model.lines(0, 0).schema, model.rows, model.lines, quiet)
