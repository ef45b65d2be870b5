"""Simulate and fit models of decisions on a continuum or among many options."""

from gsrjax import _startup  # noqa: F401  (first, since it loads JAX the quick way)

# isort: split
from gsrjax import boundaries, dynamics, spaces
from gsrjax.boundaries import collapse
from gsrjax.compilation import keep_compilations
from gsrjax.deadlines import censored, truncated
from gsrjax.likelihoods.kernel import KernelDensity
from gsrjax.likelihoods.lattice import LatticeChain
from gsrjax.mixtures import Mixture, with_guesses, with_lapses, with_swaps
from gsrjax.model import Model
from gsrjax.presets import cdm, gsr, hsdm, lattice, race, scdm
from gsrjax.rounding import rounded
from gsrjax.simulation.trials import Exits, Paths, Trials

# These load on first use, so that simulating needs no optimiser, table or plotting library.
lazy from gsrjax.inference import links
lazy from gsrjax.inference.bayes.distribution import TrialDistribution, observe
lazy from gsrjax.inference.maximum_likelihood import maximize_likelihood
lazy from gsrjax.inference.parameters import Parameter
lazy from gsrjax.inference.simulated import SimulatedLikelihood
lazy from gsrjax.report import plots
lazy from gsrjax.report.checks import predictive_checks
lazy from gsrjax.report.files import write_report
lazy from gsrjax.study.comparison import compare, compare_dimensions
lazy from gsrjax.study.fitting import fit
lazy from gsrjax.study.recovery import recover
lazy from gsrjax.study.saving import load
lazy from gsrjax.study.simulating import simulate

__all__ = [
    "Exits",
    "KernelDensity",
    "LatticeChain",
    "Mixture",
    "Model",
    "Parameter",
    "Paths",
    "SimulatedLikelihood",
    "TrialDistribution",
    "Trials",
    "boundaries",
    "cdm",
    "censored",
    "collapse",
    "compare",
    "compare_dimensions",
    "dynamics",
    "fit",
    "gsr",
    "hsdm",
    "keep_compilations",
    "lattice",
    "links",
    "load",
    "maximize_likelihood",
    "observe",
    "plots",
    "predictive_checks",
    "race",
    "recover",
    "rounded",
    "scdm",
    "simulate",
    "spaces",
    "truncated",
    "with_guesses",
    "with_lapses",
    "with_swaps",
    "write_report",
]


def __dir__() -> list[str]:
    return __all__
