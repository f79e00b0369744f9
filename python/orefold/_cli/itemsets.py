import dataclasses
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import orefold
from orefold._cli import options
from orefold._cli.groups import with_groups
from orefold._printable import counted

if TYPE_CHECKING:
    import pyarrow as pa

    from orefold._baskets.reading import Baskets
    from orefold._core import ItemsetOptions, RuleOptions

_COLUMNS_FOR_ALL_FIGURES = 120

Files = Annotated[
    list[str],
    typer.Argument(metavar="FILE", help="A basket on each line, or a table as CSV or Parquet; - is standard input."),
]
MinSupport = Annotated[float | None, typer.Option(metavar="SHARE", help="The least share of baskets, such as 0.01.")]
MinCount = Annotated[int | None, typer.Option(metavar="N", help="The least number of baskets, in place of a share.")]
MaxLen = Annotated[int | None, typer.Option(metavar="N", help="The most items.")]


_LAYOUTS = ("auto", "lists", "onehot", "long", "table")


@dataclasses.dataclass(frozen=True)
class BasketInputOptions(options.InputOptions):
    """These options read baskets. `--format` names either their layout or the files' format."""

    format: Annotated[
        str | None, typer.Option(metavar="NAME", help="auto, lists, onehot, long or table; or a format of files.")
    ] = None

    def layout(self) -> str:
        return self.format if self.format in _LAYOUTS else "auto"

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"format": None if self.format in _LAYOUTS else self.format}


@dataclasses.dataclass(frozen=True)
class MiningOptions:
    """The commands `itemsets` and `rules` share these options, and the steps that apply them."""

    transaction: Annotated[str | None, typer.Option(metavar="COLUMN", help="For a table with an item a row.")] = None
    item: Annotated[str | None, typer.Option(metavar="COLUMN", help="That table's column of items.")] = None
    exclude_items: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Leave out these items.")] = None
    columns: options.Columns = None
    exclude: options.Exclude = None
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write the result as .csv, .parquet or .xlsx.")
    ] = None
    report: options.ReportFile = None
    device: options.Devices = "auto"

    def run(
        self,
        files: list[str],
        wanted: "ItemsetOptions | RuleOptions",
        inputs: BasketInputOptions,
        running: options.RunOptions,
    ) -> tuple["Baskets", "pa.Table"]:
        from orefold._baskets.itemsets import mine
        from orefold._cli.destinations import REPORT_SUFFIXES, TYPED_SUFFIXES, check_destination, require_apart
        from orefold._cluster.mpi import own_rank
        from orefold._report.baskets import itemsets_report, rules_report

        check_destination(self.output, TYPED_SUFFIXES)
        check_destination(self.report, REPORT_SUFFIXES)
        require_apart([self.output, self.report], files)
        with running.config():
            baskets = orefold.baskets(
                inputs.scan(files, self.columns, self.exclude),
                format=inputs.layout(),  # type: ignore[arg-type]
                transaction=self.transaction,
                item=self.item,
                exclude_items=options.split_names(self.exclude_items),
            )
            store = baskets._store
            empty = f", {store.empty:,} of them empty," if store.empty else ""
            found = f"{counted(store.size, 'basket')}{empty} with {counted(store.items, 'item')}."
            running.note("\n".join([*baskets._notes, found]))
            table = mine(baskets, wanted, self.device)
            if self.report and own_rank() == 0:
                report = rules_report if "lift" in table.column_names else itemsets_report
                report(table, baskets).write(self.report, files)
        return baskets, table

    def present(
        self, table: "pa.Table", what: str, running: options.RunOptions, for_reading: "Callable[[pa.Table], pa.Table]"
    ) -> None:
        from orefold._cli import output as results
        from orefold._cli.lists import as_readable, print_with_lists, write_with_lists
        from orefold._cluster.mpi import own_rank

        if own_rank() > 0:
            return
        if self.output:
            write_with_lists(self.output, table)
            running.note(f"Wrote {len(table):,} {what} to {self.output}.")
        if sys.stdout.isatty() and not running.as_json and not self.output:
            results.show_table(for_reading(table), as_readable)
        elif running.as_json or not self.output:
            print_with_lists(table, running.as_json)


def _most_frequent(baskets: "Baskets") -> str:
    count = baskets._store.highest_count
    return (
        f"The most frequent item is in {count:,} of {counted(len(baskets), 'basket')}, "
        f"a support of {count / len(baskets):.3g}."
    )


@with_groups
def itemsets(
    files: Files,
    min_support: MinSupport = None,
    min_count: MinCount = None,
    max_len: MaxLen = None,
    kind: Annotated[str, typer.Option(metavar="NAME", help="all, closed or maximal.")] = "all",
    algorithm: Annotated[str, typer.Option(metavar="NAME", help="auto, apriori or eclat.")] = "auto",
    *,
    mining: MiningOptions,
    inputs: BasketInputOptions,
    running: options.RunOptions,
) -> None:
    """Find the sets of items that many baskets have.

    The result is a table on a terminal, with the most frequent first, and otherwise CSV.
    """
    from orefold._baskets.itemsets import itemset_options

    baskets, table = mining.run(
        files, itemset_options(min_support, min_count, max_len, kind, algorithm), inputs, running
    )
    mining.present(table, "itemsets", running, lambda found: found.sort_by([("count", "descending")]))
    if len(table) == 0:
        longer = ", or raise --max-len" if max_len and kind != "all" else ""
        running.note(f"No itemset passes. {_most_frequent(baskets)} Lower --min-support or --min-count{longer}.")


def _within_terminal(table: "pa.Table") -> "pa.Table":
    is_wide = shutil.get_terminal_size().columns >= _COLUMNS_FOR_ALL_FIGURES
    return table if is_wide else table.drop_columns(["leverage", "conviction"])


def _why_no_rule(baskets: "Baskets", asked: dict[str, object], device: str) -> str:
    """Explains an empty result, by looking for the best rule without the thresholds that only filter."""
    from orefold._baskets.itemsets import mine, rule_options

    relaxed = rule_options(**asked | {"min_confidence": 0, "min_lift": None, "top": 1})
    best = mine(baskets, relaxed, device).to_pylist()
    if not best:
        sets = "with that consequent and another item" if asked["consequent"] else "of two items"
        return f"No set {sets} is frequent. {_most_frequent(baskets)} Lower --min-support or --min-count."
    return (
        f"The rule with the highest lift, {best[0]['lift']:.3g}, has a confidence of {best[0]['confidence']:.3g}. "
        f"Lower --min-confidence{' or --min-lift' if asked['min_lift'] else ''}, or the support."
    )


@with_groups
def rules(
    files: Files,
    min_support: MinSupport = None,
    min_count: MinCount = None,
    min_confidence: Annotated[float, typer.Option(metavar="SHARE", help="Of the antecedent's baskets.")] = 0.8,
    min_lift: Annotated[float | None, typer.Option(metavar="RATIO", help="1 is no better than chance.")] = None,
    max_len: MaxLen = None,
    max_consequent_len: Annotated[int, typer.Option(metavar="N", help="The most items in a consequent.")] = 1,
    consequent: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Only rules that predict this.")] = None,
    top: Annotated[int | None, typer.Option(metavar="N", help="Only the rules with the highest lift.")] = None,
    *,
    mining: MiningOptions,
    inputs: BasketInputOptions,
    running: options.RunOptions,
) -> None:
    """Find which items in a basket make others likely.

    The result is a table on a terminal, and otherwise CSV.
    """
    from orefold._baskets.itemsets import rule_options

    asked: dict[str, object] = {
        "min_support": min_support,
        "min_confidence": min_confidence,
        "min_count": min_count,
        "min_lift": min_lift,
        "consequent": options.split_names(consequent),
        "max_len": max_len,
        "max_consequent_len": max_consequent_len,
        "top": top,
    }
    baskets, table = mining.run(files, rule_options(**asked), inputs, running)
    mining.present(table, "rules", running, _within_terminal)
    if len(table) == 0 and not running.quiet:
        with running.config():
            running.note(f"No rule passes. {_why_no_rule(baskets, asked, mining.device)}")
