import json

from orefold._cli import options
from orefold._cli.groups import with_groups
from orefold._printable import printable


@with_groups
def describe(
    files: options.Files,
    columns: options.Columns = None,
    exclude: options.Exclude = None,
    *,
    parsing: options.ParseOptions,
    running: options.ResourceOptions,
) -> None:
    """Show how files are read, and what each column holds.

    It reads them as every other command would, and shows each guess, and each column's type, gaps and range.
    """
    from orefold._cli import column_summary
    from orefold._config import changed_settings

    notes = []

    def keep(text: str, is_guess: bool) -> None:
        if not is_guess:  # The table already shows the guessed types.
            notes.append(text)

    with running.config(), changed_settings(tell=keep):
        source = parsing.scan(files, columns, exclude)
        rows, described = column_summary.summarize(source)
    notes = [*source._guesses(), *notes]
    if running.as_json:
        print(json.dumps({"rows": rows, "notes": notes, "columns": [one._asdict() for one in described]}))
        return
    for line in notes:
        print(printable(line))
    column_summary.show(rows, described)
