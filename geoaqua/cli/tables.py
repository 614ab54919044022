"""Tables of scores on a terminal."""

from collections.abc import Iterable, Sequence

import typer


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    typer.echo()
    for name, *cells in lines:
        figures = (cell.rjust(width + 2) for cell, width in zip(cells, widths[1:], strict=True))
        typer.echo(name.ljust(widths[0]) + "".join(figures))
