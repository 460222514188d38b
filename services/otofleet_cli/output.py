"""How every command talks: results on standard output, progress on standard error."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import Progress

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document instead of text.")]

# Markup is off so that brackets in a user's text or file name stay text.
stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False))


@contextmanager
def progress_bar(title: str, total: float) -> Iterator[Callable[..., None]]:
    """Give a function that takes the amount done and a note. In a log file, the bar becomes a line every 10 s."""
    logged_s = time.monotonic()

    def show(done: float, note: str = "") -> None:
        nonlocal logged_s
        bar.update(task, completed=done, description=f"{title} ({note})" if note else title)
        if not stderr.is_terminal and time.monotonic() - logged_s > 10:
            logged_s = time.monotonic()
            stderr.print(f"{title}: {done:.0f} of {total:.0f} {note}")

    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as bar:
        task = bar.add_task(title, total=total)
        yield show
