"""Dynamics: how evidence arrives."""

from gsrjax.dynamics.ballistic import Ballistic
from gsrjax.dynamics.base import AbstractDiffusion, AbstractDynamics, AbstractProcess, AbstractWalk
from gsrjax.dynamics.diffusion import Diffusion, DiscreteTime, attention
from gsrjax.dynamics.directions import (
    AbstractDirections,
    Categorical,
    DirectionMixture,
    Kent,
    VonMisesFisher,
    von_mises,
)
from gsrjax.dynamics.variability import VariableDiffusion
from gsrjax.dynamics.walk import RandomWalk

__all__ = [
    "AbstractDiffusion",
    "AbstractDirections",
    "AbstractDynamics",
    "AbstractProcess",
    "AbstractWalk",
    "Ballistic",
    "Categorical",
    "Diffusion",
    "DirectionMixture",
    "DiscreteTime",
    "Kent",
    "RandomWalk",
    "VariableDiffusion",
    "VonMisesFisher",
    "attention",
    "von_mises",
]
