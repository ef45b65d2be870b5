"""How many modes the evidence can have, after Appendix A of the GSR paper.

Each function takes the kernel's `width`. The paper's equations are in terms of a standard
deviation, which is ``width / sqrt(2)``.
"""

import math

from gsrjax import _checks


def _separation(distance: float, width: float, share: float) -> tuple[float, float]:
    """The distance over two standard deviations, and the size of the sources' log odds."""
    if not 0 < _checks.constant("share", share) < 1:
        raise ValueError(f"share must lie strictly between 0 and 1; got {share:g}.")
    twice_sd = math.sqrt(2) * _checks.constant("width", width, above=0)
    return abs(_checks.constant("distance", distance)) / twice_sd, abs(
        math.log(share / (1 - share))
    )


def has_two_modes(distance: float, width: float, share: float = 0.5) -> bool:
    """Whether two sources `distance` apart give evidence with two peaks, under the Gaussian kernel.

    `share` is one source's share of their summed strength. For equal sources this is Eq. 11.
    For unequal ones it is the exact condition; Eq. 12 is necessary but not sufficient.
    """
    gap, odds = _separation(distance, width, share)
    return gap > 1 and odds < 2 * gap * math.sqrt(gap**2 - 1) - 2 * math.acosh(gap)


def max_modes(span: float, width: float, share: float = 0.5) -> int:
    """The most modes that fit on a scale of length `span` (Eq. 13)."""
    gap, odds = _separation(_checks.constant("span", span, above=0), width, share)
    return math.ceil(gap / math.sqrt(1 + odds / 2))


def suggested_dim(span: float, width: float) -> int:
    """The dimensions that the paper suggests for those modes (Eq. 14).

    On a ring, round it up to an even number, which treats all angles alike.
    """
    return math.ceil(max_modes(span, width) / 2 + 1)
