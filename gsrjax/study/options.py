"""What a table-level fit can be told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gsrjax.spaces import AbstractSpace
from gsrjax.spaces.kernels import Kernel

MODELS = ("cdm", "gsr", "projected", "scdm", "race")
METHODS = ("mle", "nuts", "vi", "prior")
Columns = str | Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `gsrjax.fit`. Each matches the command-line option of the same name.

    Attributes
    ----------
    model
        ``"cdm"``, ``"gsr"``, ``"scdm"``, ``"race"``, or ``"projected"`` for the projected models
        on one or two ranges.
    response, rt
        Column names. A response on a surface has two columns, ``("x", "y")`` or ``"x,y"``, and
        so have its target and each source.
    rt_unit
        ``"s"`` or ``"ms"``. If left out, times must look like seconds.
    participant
        A column whose labels each have parameters of their own.
    target
        The column that the drift points to. Without one, the target is at 0, so responses and
        sources are errors from it. On a scale that does not surround 0, it is fitted instead.
    sources
        Columns of other stimuli, each with a fitted strength named ``strength_<column>``. A
        missing source adds nothing.
    swaps, swap_covariates
        Columns of non-targets, one of which replaces the target on a share ``swap`` of trials.
        With one covariate column for each, its chance goes as ``exp(swap_slope * covariate)``.
    guess
        Whether a share ``guess`` of trials is decided with no drift.
    start
        A column toward which the start is moved by ``start``; by default, the target.
    collapse
        ``"linear"``, ``"exponential"`` or ``"hyperbolic"``, at a fitted ``collapse_rate``.
    deadline
        In the unit of `rt`. Trials that reach it, or have no time, are censored.
    truncate
        ``(low, high)`` in the unit of `rt`: other trials are left out, and the model renormalised.
    period
        For angles: a number, ``"pi"`` or ``"2pi"`` (the default). Two make a torus.
    range, resolution
        For a bounded scale: ``(low, high)``, and the step that responses are recorded to. Two
        ranges make a plane; a period and a range make a cylinder, with the angle first.
    references, warp
        Reference points of a cyclical power warp on a scale, whose ``exponent`` is fitted. With
        ``warp="space"`` (the default) it changes which responses are alike. With
        ``"stimulus"`` it shifts the target and sources instead, which biases the answers.
    space
        Any ready-made space, such as one from `gsrjax.spaces.from_matrix`, in place of all the
        options that describe one.
    accumulators
        How many the SCDM has; 40 by default.
    alternatives, rule
        A race's responses, as a list or as ``"A,B,C"``, and ``"absolute"`` (the default),
        ``"relative"`` or ``"posterior"``. `response` may also be a 0-or-1 column for each.
    values, features
        A column for each alternative of a race, whose drift rises by ``drift`` a unit; and
        ``{name: columns}``, each with a fitted ``weight_<name>``.
    dim, kernel, scaling
        As for the spaces. `dim` is 4 on a ring or a scale, 10 on a plane and 8 on a product.
    missing
        Values that mark an empty cell: ``-999`` in every column, or ``{"cue": -999}`` in one.
    where
        ``{column: value}`` or ``{column: [values]}``: only those trials are fitted.
    formulas
        Such as ``"threshold ~ C(isSpeed)"``, on the parameter's link scale. A formula, even
        ``"drift_sd ~ 1"``, frees a parameter that is fixed by default. A group term, such as
        ``(1 + isSpeed | id)``, says which coefficients differ by participant in a Bayesian fit.
    fix
        ``{parameter: value}``, such as ``{"lapse": 0}``.
    method
        ``"mle"`` fits each participant apart by maximum likelihood. ``"nuts"`` samples a
        hierarchical posterior, ``"vi"`` approximates it, and ``"prior"`` draws from its prior.
    priors
        Such as ``{"threshold": "Normal(0.5, 0.3)", "threshold.sd": "HalfNormal(0.2)"}``, on the
        link's scale. A Bayesian fit's `priors` table has every name, with its default.
    chains, warmup, draws, acceptance
        For NUTS: 4 chains, each of 300 transitions to tune and 1,000 to keep, at a target
        acceptance rate of 0.85, raised to 0.95 and 0.99 if transitions diverge. The other
        Bayesian methods take `draws` only: 2,000 by default.
    starts, seed, progress, bank_size
        As for `gsrjax.maximize_likelihood`.
    """

    model: str
    response: Columns
    rt: str
    rt_unit: str | None = None
    participant: str | None = None
    target: Columns | None = None
    sources: str | Sequence[Columns] = ()
    swaps: str | Sequence[Columns] = ()
    swap_covariates: str | Sequence[str] = ()
    guess: bool = False
    start: Columns | None = None
    collapse: str | None = None
    deadline: float | None = None
    truncate: Sequence[float] | None = None
    period: float | str | Sequence[float | str] | None = None
    range: Sequence[float] | Sequence[Sequence[float]] | None = None
    resolution: float | None = None
    references: Sequence[float] | None = None
    warp: str | None = None
    space: AbstractSpace | None = None
    accumulators: int | None = None
    alternatives: Columns | None = None
    rule: str | None = None
    values: Columns | None = None
    features: Mapping[str, Columns] | None = None
    dim: int | None = None
    kernel: Kernel | None = None
    scaling: str | None = None
    missing: Any = None
    where: Mapping[str, Any] | None = None
    formulas: str | Sequence[str] = ()
    fix: Mapping[str, float] | None = None
    method: str = "mle"
    priors: Mapping[str, Any] | None = None
    chains: int | None = None
    warmup: int | None = None
    draws: int | None = None
    acceptance: float | None = None
    starts: int = 5
    seed: int = 0
    progress: bool = True
    bank_size: int | None = None
