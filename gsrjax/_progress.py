"""Progress bars, which appear on standard error only once the work has taken a second."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def bar(
    name: str, unit: str, shown: bool, over: Iterable[Any] | None = None, total: int | None = None
) -> tqdm:
    """A bar to iterate `over`, or to update until it reaches `total`."""
    return tqdm(
        over, name, total, leave=False, mininterval=0.5, disable=not shown, unit=unit, delay=1
    )
