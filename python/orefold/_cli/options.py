"""This module defines and applies the options that several commands share."""

import csv
import dataclasses
import functools
import json
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

import orefold
from orefold._cli import cluster
from orefold._config import changed_settings, current_settings
from orefold._errors import InputError
from orefold._launchers import sign_of_other_processes
from orefold._printable import printable

if TYPE_CHECKING:
    from orefold._data.file_scan import Scan
    from orefold._data.temporary import BatchFile
    from orefold._sources.expressions import Expressions
    from orefold._text.options import TextOptions
    from orefold._text.read_spec import ReadSpec

_OF_EXPRESSIONS = ("where", "derive", "timezone")
_AS_JSON = {"True": "true", "False": "false", "None": "null"}

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE",
        help="A file, folder or URL of CSV, JSON, an access log, Parquet, Arrow, Excel or .npy; - is standard input.",
    ),
]
Columns = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Use only these columns.")]
Exclude = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Leave out these columns.")]
Where = Annotated[
    list[str] | None, typer.Option(metavar="CONDITION", help="Keep the rows that meet this, in SQL; may be repeated.")
]
Derive = Annotated[
    list[str] | None, typer.Option(metavar="NAME=EXPRESSION", help="Compute a column, in SQL; may be repeated.")
]
Delimiter = Annotated[str | None, typer.Option(metavar="CHAR", help=r"Guessed by default; \t is a tab.")]
Header = Annotated[bool | None, typer.Option("--header/--no-header", help="Guessed by default.", show_default=False)]
Names = Annotated[
    list[str] | None, typer.Option(metavar="A,B", help="Names for all columns; without any, they are c1, c2...")
]
Skip = Annotated[int | None, typer.Option(min=0, metavar="N", help="Lines above the table. Guessed by default.")]
Decimal = Annotated[str | None, typer.Option(metavar="CHAR", help="The decimal mark. Guessed by default.")]
Thousands = Annotated[str | None, typer.Option(metavar="CHAR", help="The mark between groups of digits.")]
TextEncoding = Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1252. By default, UTF-8.")]
DateFormat = Annotated[str | None, typer.Option(metavar="PATTERN", help="Such as %d/%m/%Y, as strptime has it.")]
Types = Annotated[
    list[str] | None,
    typer.Option(
        metavar="A=TYPE,B=TYPE",
        help="In place of a guess: integer, unsigned, float, float32, decimal(2), boolean, text, date, timestamp or "
        "'timestamp UTC'. For nanoseconds, use timestamp(9).",
    ),
]
Format = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="csv, jsonl, json, access, w3c, parquet, arrow, npy or excel. Guessed by default."
    ),
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook, or its position from 0.")]
TimeZone = Annotated[str | None, typer.Option(metavar="ZONE", help="The calendar's zone, such as Europe/Oslo.")]
OnBadLines = Annotated[str | None, typer.Option(metavar="error|skip", help="What to do with unreadable lines.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Set any parameter of the estimator. It overrides other options."),
]
Devices = Annotated[str, typer.Option(metavar="NAMES", help="auto, cpu, cuda, cuda:N, or GPUs such as cuda:0,cuda:1.")]
Threads = Annotated[int | None, typer.Option(metavar="N", help="By default, all that this process may use.")]
MemoryLimit = Annotated[str | None, typer.Option(metavar="SIZE", help="Such as 2GB. By default, 80% of the machine's.")]
Technique = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="How threads share their results: auto, replication, full_locking, optimized_locking, fixed_locking, "
        "cache_sensitive_locking or atomic.",
    ),
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="For every random choice.")]
Missing = Annotated[list[str] | None, typer.Option(metavar="TEXT", help="A marker of missing values; may be repeated.")]
ResultsFile = Annotated[
    Path | None,
    typer.Option("-o", "--output", metavar="FILE", help="Write each row's result as .csv, .parquet, .xlsx or .npy."),
]
Keep = Annotated[
    list[str] | None, typer.Option(metavar="A,B", help="Copy these columns of the input to the result; '*' is all.")
]
ModelFile = Annotated[Path | None, typer.Option("--model", metavar="FILE", help="Save the model.")]
ReportFile = Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a page with pictures of the result.")]
Standardize = Annotated[bool, typer.Option("--standardize", help="Give each column mean 0 and variance 1.")]
Categorical = Annotated[str, typer.Option(metavar="error|onehot", help="What to do with columns of text.")]
OnMissing = Annotated[str, typer.Option(metavar="error|drop|mean", help="What to do with missing values.")]
Metric = Annotated[
    str,
    typer.Option(
        metavar="NAME",
        help="How distance is measured, such as euclidean, cosine, manhattan, haversine, hamming or jaccard.",
    ),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Mpi = Annotated[bool, typer.Option("--mpi", help="Divide the files among the ranks that mpirun has started.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Divide the files among this Dask scheduler's workers.")
]
Quiet = Annotated[bool, typer.Option("--quiet", help="Print no progress and no guesses. What is left out still shows.")]


def note(text: str | None, quiet: bool) -> None:
    if text and not quiet:
        print(text, file=sys.stderr)


def is_csv(output: Path | None, as_json: bool = False) -> bool:
    """Returns whether a result is written only as CSV, which standard output gets by default."""
    return not as_json and (output is None or output.suffix.lower() == ".csv")


def split_names(lists: list[str] | None) -> list[str] | None:
    """Returns the names in all uses of an option.

    Each is split like a CSV line, so a name with a comma can be quoted.
    """
    return [name.strip() for names in lists for row in csv.reader([names]) for name in row] if lists else None


def _split_types(types: list[str] | None) -> dict[str, str]:
    pairs = [pair.rpartition("=") for pair in split_names(types) or []]
    if not all(equals for _, equals, _ in pairs):
        raise InputError(f"--types takes COLUMN=TYPE, with commas between several, not {','.join(types or [])!r}.")
    return {name.strip(): kind.strip() for name, _, kind in pairs}


def _split_derived(assignments: list[str] | None) -> dict[str, str]:
    derived: dict[str, str] = {}
    for assignment in assignments or []:
        name, _, text = map(str.strip, assignment.partition("="))
        name = name[1:-1] if re.fullmatch(r'"[^"]+"', name) else name
        if not (name and text) or name.endswith(("<", ">", "!")) or text.startswith("="):
            raise InputError(f"--derive takes NAME=EXPRESSION, not {assignment!r}.")
        if name in derived:
            raise InputError(f"--derive gives {name!r} twice. Give one expression for each name.")
        derived[name] = text
    return derived


@dataclasses.dataclass(frozen=True)
class ResourceOptions:
    """These options set a command's threads and memory, and how it prints."""

    threads: Threads = None
    memory_limit: MemoryLimit = None
    as_json: AsJson = False
    quiet: Quiet = False

    @contextmanager
    def config(self) -> Iterator[None]:
        progress = sys.stderr.isatty() and not self.quiet
        chosen = orefold.config(threads=self.threads, memory_limit=self.memory_limit, progress=progress)
        with chosen, changed_settings(tell=functools.partial(self._tell, cluster.own_stderr())):
            yield

    def note(self, text: str | None) -> None:
        note(text, self.quiet)

    def _tell(self, own_stderr: TextIO | None, text: str, is_guess: bool) -> None:
        """Prints a reader's note. All ranks make the same guesses, but each leaves out rows of its own."""
        if not (self.quiet and is_guess):
            print(printable(text), file=sys.stderr if is_guess else own_stderr or sys.stderr)


@dataclasses.dataclass(frozen=True)
class RunOptions(ResourceOptions):
    """These options add the reduction technique, for the commands whose threads share sums."""

    technique: Technique = "auto"

    @contextmanager
    def config(self) -> Iterator[None]:
        with orefold.config(technique=self.technique), super().config():
            yield


@dataclasses.dataclass(frozen=True)
class ParseOptions:
    """These options say how to read files, and which rows and derived columns to take from them."""

    where: Where = None
    derive: Derive = None
    delimiter: Delimiter = None
    header: Header = None
    names: Names = None
    skip: Skip = None
    decimal: Decimal = None
    thousands: Thousands = None
    missing: Missing = None
    encoding: TextEncoding = None
    date_format: DateFormat = None
    types: Types = None
    format: Format = None
    sheet: Sheet = None
    timezone: TimeZone = None
    on_bad_lines: OnBadLines = None

    def arguments(self) -> dict[str, Any]:
        """Returns the options for reading files, as `orefold.scan` takes them."""
        names = [field.name for field in dataclasses.fields(ParseOptions) if field.name not in _OF_EXPRESSIONS]
        return {name: getattr(self, name) for name in names} | {
            "delimiter": "\t" if self.delimiter == r"\t" else self.delimiter,
            "names": split_names(self.names),
            "types": _split_types(self.types),
        }

    def text_options(self) -> "TextOptions":
        from orefold._text.options import TextOptions

        return TextOptions.of(**self.arguments())

    def expressions(self) -> "Expressions":
        from orefold._sources.expressions import Expressions

        return Expressions.of(self.where, _split_derived(self.derive), self.timezone)

    def scan(self, files: list[str], columns: Columns, exclude: Exclude) -> "Scan":
        from orefold._data.file_scan import Scan

        whole = Scan._of(
            files, split_names(columns), split_names(exclude) or [], self.text_options(), self.expressions()
        )
        return whole._at_present_sizes()

    def open(
        self,
        files: list[str],
        running: RunOptions,
        columns: Columns = None,
        exclude: Exclude = None,
        like: Sequence[str] = (),
        spec: "ReadSpec | None" = None,
        skips_empty_files: bool = False,
        saved: "Expressions | None" = None,
    ) -> "Scan":
        """Scans the files and prints the guesses.

        Columns take the names in `like` that differ only in case and spaces. `saved` has a model's expressions.
        """
        source = dataclasses.replace(self.scan(files, columns, exclude), _like=list(like), _spec=spec)
        source = source._without_empty_files() if skips_empty_files else source
        source = source._checked()._with_saved(saved) if saved else source._checked()
        running.note("\n".join(map(printable, source._guesses())))
        return source


@dataclasses.dataclass(frozen=True)
class InputOptions(ParseOptions):
    """These options say how to parse the input files, and whether a cluster divides them."""

    mpi: Mpi = False
    scheduler: Scheduler = None

    def surroundings(self) -> AbstractContextManager[None]:
        if self.scheduler is None:
            if not self.mpi and (sign := sign_of_other_processes()):
                note(f"Several processes were launched ({sign}). Without --mpi, each does the whole job.", False)
            return cluster.on_ranks() if self.mpi else nullcontext()
        if self.mpi:
            raise InputError("Give either --mpi or --scheduler.")
        return cluster.on_workers(self.scheduler)

    def scan(self, files: list[str], columns: Columns, exclude: Exclude) -> "Scan":
        """Returns a scan of this rank's rows, or of all rows without MPI."""
        from orefold._cluster.mpi import all_gather

        whole = super().scan(files, columns, exclude)
        if self.scheduler is not None:
            return whole._for_workers()
        if (ranks := current_settings().ranks) is None:
            return whole
        return dataclasses.replace(whole, _file_ranges=all_gather(whole._file_ranges)[0])._piece(ranks.rank, ranks.size)


@dataclasses.dataclass(frozen=True)
class EncodingOptions:
    """These options say how columns become numeric features."""

    standardize: Standardize = False
    categorical: Categorical = "error"
    on_missing: OnMissing = "error"


@dataclasses.dataclass(frozen=True)
class FitOptions:
    """These options choose a fit's columns, parameters and device, and the files that it writes."""

    columns: Columns = None
    exclude: Exclude = None
    output: ResultsFile = None
    keep: Keep = None
    model_file: ModelFile = None
    report: ReportFile = None
    assignments: Assignments = None
    device: Devices = "auto"

    def check_destinations(self, inputs: list[str]) -> None:
        from orefold._cli.destinations import REPORT_SUFFIXES, check_destination, check_model_destination, require_apart

        if self.keep and not self.output:
            raise InputError("--keep copies columns to the file of results. Name that with -o.")
        check_destination(self.output)
        check_destination(self.report, REPORT_SUFFIXES)
        require_apart([self.output, self.model_file, self.report], inputs)
        check_model_destination(self.model_file)

    def kept_columns(self, source: "Scan", result: str) -> "BatchFile | None":
        """Copies the columns that go before the `result` column."""
        from orefold._cli.row_results import kept_columns

        return kept_columns(source, split_names(self.keep), is_csv(self.output), [result])

    def configured(self, estimator: Any, *fixed: str) -> Any:
        """Returns the estimator with --set applied. --set must leave the `fixed` parameters to their own options."""
        before = estimator.set_params(device=self.device).get_params()
        _apply_assignments(estimator, self.assignments)
        if changed := [name for name in fixed if getattr(estimator, name) != before[name]]:
            raise InputError(f"Give {changed[0]} with -k, not with --set.")
        estimator._check_parameters()
        return estimator


def _apply_assignments(estimator: Any, assignments: list[str] | None) -> None:
    """Applies each NAME=VALUE of --set. A value is parsed as JSON if it can be, and is otherwise text."""
    known = estimator.get_params()
    for assignment in assignments or []:
        name, equals, text = assignment.partition("=")
        if not equals or name not in known:
            fault = f"knows no parameter {name!r}" if equals else f"takes NAME=VALUE, not {assignment!r}"
            raise InputError(f"--set {fault}. The names are {', '.join(known)}.")
        try:
            value = json.loads(_AS_JSON.get(text, text))
        except (ValueError, RecursionError):
            value = text
        estimator.set_params(**{name: value})
