"""The densities against which errors are measured: series, averages and far finer grids.

The tests hold the fibre likelihood to brute force; fine grids resolve errors that it cannot.
"""

import contextlib
import functools
from unittest import mock

import jax
import mpmath
import numpy as np
from scipy import special, stats

import gsrjax as gj
from gsrjax.likelihoods import fibre, grids, rays, tables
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
        mock.patch.object(fibre, "is_ellipse", return_value=False),
        mock.patch.object(grids, "RIVAL_DENSITY", (32, 12)),
        mock.patch.object(grids, "line", return_value=tables.ENDS._replace(nodes=range(10**9))),
        mock.patch.object(rays, "_rule", lambda n, bundle: quadrature.gauss_jacobi(16, n - 1)),
        mock.patch.object(quadrature, "_repelled", _sobol),
    ):
        jax.clear_caches()
        yield
    jax.clear_caches()


@functools.cache
def _modes(dim):
    order = mpmath.mpf(dim) / 2 - 1
    zeros = [
        mpmath.besseljzero(order, k) if dim > 1 else (k - 0.5) * mpmath.pi for k in range(1, 60)
    ]
    scale = 2**order * mpmath.gamma(order + 1)
    return [(j, j ** (order + 1) / mpmath.besselj(order + 1, j) / scale) for j in zeros]


def centred(drift, threshold, exits, time):
    """From the centre of a sphere, per unit of surface: the Bessel series in 40 digits."""
    dim, (taus, places) = len(drift), np.unique(time / threshold**2, return_inverse=True)
    with mpmath.workdps(40):
        sums = [sum(w * mpmath.exp(-(j**2) * tau / 2) for j, w in _modes(dim)) for tau in taus]
    area = 2 * np.pi ** (dim / 2) / special.gamma(dim / 2)
    sums = np.where(taus > 0.007, np.array(sums, float), 1e-30)  # sooner, it needs more terms
    driftless = np.log(sums[places] / (area * threshold**2))
    return driftless + threshold * exits @ drift - drift @ drift * time / 2


def off_centre(drift, threshold, start, response, time):
    """The CDM from a `start` along the first axis, by its Bessel series."""
    tau, radius, total = time / threshold**2, start / threshold, 0
    for degree in range(60):
        zeros = special.jn_zeros(degree, 40)
        weights = zeros * special.jv(degree, zeros * radius) / special.jv(degree + 1, zeros)
        waves = (1 + (degree > 0)) * np.cos(degree * response)
        total += waves * (np.exp(-np.outer(tau, zeros**2) / 2) @ weights)
    moved = threshold * np.c_[np.cos(response) - radius, np.sin(response)]
    return np.log(total / (2 * np.pi * threshold**2)) + moved @ drift - drift @ drift * time / 2


def averaged(drift, threshold, drift_sd, ndt_range, response, time):
    """The CDM's plain density, averaged by brute force over its drift and non-decision time."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(24 if drift_sd else 1)
    drifts = (drift + drift_sd * np.stack(np.meshgrid(nodes, nodes), -1))[:, :, None, None]
    shares, lengths = special.roots_sh_legendre(60 if ndt_range else 1)
    model = gj.cdm(drifts, threshold, ndt=ndt_range * shares)
    each = np.exp(model.log_prob(response[:, None], time[:, None]))
    return np.log(np.einsum("a,b,abnk,k->n", weights, weights, each, lengths) / (2 * np.pi))


def racers(drift, threshold, choice, time):
    """Independent racers with positive drifts, by SciPy's inverse Gaussian."""
    law = stats.invgauss(1 / (drift * threshold), scale=threshold**2)
    won = choice[:, None] == np.arange(len(drift))
    return np.where(won, law.logpdf(time[:, None]), law.logsf(time[:, None])).sum(1)


def ballistic(drift, sd, start_range, threshold, choice, time):
    """Independent straight paths, averaged by brute force over each one's start."""
    shares, weights = special.roots_sh_legendre(60)
    needed = (threshold - start_range * shares) / time[:, None, None]
    law = stats.norm(drift[:, None], sd)
    density, survival = (
        law.pdf(needed) * needed @ weights / time[:, None],
        law.cdf(needed) @ weights,
    )
    return np.log(np.where(choice[:, None] == np.arange(len(drift)), density, survival)).sum(1)


def lattice(shares, threshold, step_time, choice, time):
    """The lattice walk, by following each count of steps, with a gamma time for their number."""
    size = 150
    first, second = np.ogrid[:size, :size]
    mass, density = np.zeros((size, size)), 0
    mass[0, 0] = 1
    for steps in range(1, 2 * size):
        mass = shares @ np.stack([np.roll(mass, 1, 0), np.roll(mass, 1, 1), mass], 1)
        counts = np.array(np.broadcast_arrays(first, second, steps - first - second))
        won = 1.5 * counts - 0.5 * steps >= threshold
        density += (mass * won).sum((1, 2))[choice] * stats.gamma.pdf(time, steps, scale=step_time)
        mass = mass * ~won.any(0)
    return np.log(density)
