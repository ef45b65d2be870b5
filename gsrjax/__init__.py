"""Simulate and fit models of decisions on a continuum or among many options."""

from gsrjax import boundaries, dynamics, spaces
from gsrjax.mixtures import Mixture, with_lapses
from gsrjax.model import Model
from gsrjax.presets import cdm, gsr, hsdm
from gsrjax.simulation.trials import Trials
