"""The error for a mistake in a user's table or options."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The table or the options cannot be used as given. The message says why."""


def suggestion(name: str, known: Iterable[str]) -> str:
    """The nearest of the `known` names, or else a list of them."""
    folded = {option.casefold(): option for option in known}
    if close := difflib.get_close_matches(name.casefold(), folded, n=1):
        return f"Did you mean {folded[close[0]]!r}?"
    return f"There are: {listing(folded.values())}."


def listing(values: Iterable[object], most: int = 30) -> str:
    names = [str(value) for value in values]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
