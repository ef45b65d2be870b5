"""Dynamics: how evidence arrives."""

from gsrjax.dynamics.base import AbstractDynamics
from gsrjax.dynamics.diffusion import Diffusion

__all__ = ["AbstractDynamics", "Diffusion"]
