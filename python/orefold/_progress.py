import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Report = Callable[[str, float, int], None]


@contextmanager
def progress_bar(shown: bool) -> Iterator[Report | None]:
    """Yield a function of (stage, done, total) that draws on standard error, or `None` if not `shown`.

    Where standard error is no terminal, each stage gets one line instead.
    """
    if not shown:
        yield None
        return

    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = [
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
    ]
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)

        def report(stage: str, done: float, total: int) -> None:
            if bar.disable and stage != bar.tasks[0].description:
                console.print(f"{stage}...")
            bar.update(task, description=stage, completed=done, total=total or None)

        yield report


def print_loss(iteration: int, loss: float) -> None:
    print(f"Iteration {iteration}, loss = {loss:.8f}", file=sys.stderr)
