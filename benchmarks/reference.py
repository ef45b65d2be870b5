"""The fibre likelihood on far finer grids, against which errors are measured.

The tests hold both to brute force; this resolves errors that brute force cannot.
"""

import contextlib
from unittest import mock

import jax
import numpy as np
from scipy import stats

from gsrjax.likelihoods import grids, rays, tables
from gsrjax.special import quadrature


def _sobol(dim, count, folded):
    points = stats.norm.ppf(stats.qmc.Sobol(dim, seed=1).random(count // 2))
    points = np.concatenate([points, -points]) / np.tile(np.linalg.norm(points, axis=1), 2)[:, None]
    points[:, :folded] = np.abs(points[:, :folded])
    return points


@contextlib.contextmanager
def fine_grids():
    """Within this, densities take 8,192 directions of 16 nodes each, and no table."""
    with (
        mock.patch.object(grids, "direction_count", lambda space, n: {1: 2, 2: 512}.get(n, 8192)),
        mock.patch.object(grids, "RIVAL_DENSITY", (32, 12)),
        mock.patch.object(grids, "line", return_value=tables.ENDS._replace(nodes=range(10**9))),
        mock.patch.object(rays, "_rule", lambda n, bundle: quadrature.gauss_jacobi(16, n - 1)),
        mock.patch.object(quadrature, "_repelled", _sobol),
    ):
        jax.clear_caches()
        yield
    jax.clear_caches()
