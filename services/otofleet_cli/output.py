"""How every command talks: results on standard output, progress on standard error."""

import json
from typing import Annotated, Any

import typer
from rich.console import Console

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document instead of text.")]

# Markup is off so that brackets in a user's text or file name stay text.
stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False))
