"""Simulate and fit models of decisions on a continuum or among many options."""

import importlib
from typing import TYPE_CHECKING, Any

from gsrjax import _startup, boundaries, dynamics, spaces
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

if TYPE_CHECKING:
    from gsrjax.inference import links
    from gsrjax.inference.bayes.distribution import TrialDistribution, observe
    from gsrjax.inference.maximum_likelihood import maximize_likelihood
    from gsrjax.inference.parameters import Parameter
    from gsrjax.inference.simulated import SimulatedLikelihood
    from gsrjax.report import plots
    from gsrjax.report.checks import predictive_checks
    from gsrjax.report.files import write_report
    from gsrjax.study.comparison import compare, compare_dimensions
    from gsrjax.study.fitting import fit
    from gsrjax.study.recovery import recover
    from gsrjax.study.saving import load
    from gsrjax.study.simulating import simulate

# These load on first use, so that simulating needs no optimiser, table or plotting library.
_LAZY = {
    "Parameter": "inference.parameters",
    "SimulatedLikelihood": "inference.simulated",
    "TrialDistribution": "inference.bayes.distribution",
    "compare": "study.comparison",
    "compare_dimensions": "study.comparison",
    "fit": "study.fitting",
    "links": "inference.links",
    "load": "study.saving",
    "maximize_likelihood": "inference.maximum_likelihood",
    "observe": "inference.bayes.distribution",
    "plots": "report.plots",
    "predictive_checks": "report.checks",
    "recover": "study.recovery",
    "simulate": "study.simulating",
    "write_report": "report.files",
}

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


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'gsrjax' has no attribute {name!r}")
    with _startup.uncollected():
        module = importlib.import_module(f"gsrjax.{_LAZY[name]}")
    return module if _LAZY[name].endswith(f".{name}") else getattr(module, name)


def __dir__() -> list[str]:
    return __all__
