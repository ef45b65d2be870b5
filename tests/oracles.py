"""Answers that share no code with the library."""

from functools import cache, partial

import mpmath
import numpy as np
from scipy import special, stats


@cache
def _series(dim):
    order = mpmath.mpf(dim) / 2 - 1
    guesses = [
        mpmath.besseljzero(order, k) if dim > 1 else (k - 0.5) * mpmath.pi for k in range(1, 111)
    ]
    scale = 2**order * mpmath.gamma(order + 1)
    return [(j, j ** (order + 1) / mpmath.besselj(order + 1, j) / scale) for j in guesses]


def log_exit_density(dim, tau):
    """The Bessel series, in enough digits to survive its cancellation down to tau = 0.004."""
    with mpmath.workdps(85):
        return float(mpmath.log(sum(w * mpmath.exp(-(j**2) * tau / 2) for j, w in _series(dim))))


def log_survival(dim, kappa, tau):
    """The same series under a drift, integrated term by term."""
    with mpmath.workdps(85):
        total = sum(
            w * 2 / (j**2 + kappa**2) * mpmath.exp(-(j**2 + kappa**2) * tau / 2)
            for j, w in _series(dim)
        )
        survival = total * mpmath.hyp0f1(mpmath.mpf(dim) / 2, mpmath.mpf(kappa) ** 2 / 4)
        return float(mpmath.log(survival)), float(mpmath.log(1 - survival))


def exits(kappa, count, seed=0):
    """SciPy's von Mises-Fisher draws."""
    kappa = np.asarray(kappa, float)
    size = np.linalg.norm(kappa)
    if size == 0:
        return stats.uniform_direction(len(kappa)).rvs(count, random_state=seed)
    return stats.vonmises_fisher(kappa / size, size).rvs(count, random_state=seed)


def nearest(vectors, states):
    """The index of the vector nearest each state, by trying them all."""
    vectors = np.asarray(vectors, np.float32).T
    chunks = np.array_split(states.astype(np.float32), len(states) * vectors.shape[1] // 2**20 + 1)
    return np.concatenate([np.argmax(chunk @ vectors, 1) for chunk in chunks])


def differences(function, values, step=1e-5):
    """Central differences, with the differentiated axis last."""
    moves = step * np.eye(len(values))
    return np.stack([(function(values + m) - function(values - m)) / (2 * step) for m in moves], -1)


@cache
def _biased_modes(dim, radius, shortest):
    """Each degree's zeros and weights, for all terms that matter from the time `shortest` on."""
    order, last, modes = mpmath.mpf(dim) / 2 - 1, (2 * (2 / shortest + 25) / shortest) ** 0.5, []
    for degree in range(int(last)):
        nu, grid = order + degree, np.arange(float(order + degree) + 1, last, 0.5)
        guesses = grid[np.flatnonzero(np.diff(np.sign(special.jv(float(nu), grid))))]
        zeros = [
            mpmath.findroot(partial(mpmath.besselj, nu), (g, g + 0.5), "anderson") for g in guesses
        ]
        modes.append(
            [(j, j * mpmath.besselj(nu, j * radius) / mpmath.besselj(nu + 1, j)) for j in zeros]
        )
    return modes


def log_biased_density(dim, radius, angles, taus):
    """The driftless density from a start off the centre, by its double series in high precision."""
    with mpmath.workdps(int(0.9 / min(taus)) + 20):
        order, modes = mpmath.mpf(dim) / 2 - 1, _biased_modes(dim, radius, min(taus))
        scale = mpmath.gamma(order + 1) / (
            2 * mpmath.pi ** (order + 1) * mpmath.mpf(radius) ** order
        )
        sums = [
            [sum(w * mpmath.exp(-(j**2) * tau / 2) for j, w in own) for own in modes]
            for tau in taus
        ]
        found = []
        for angle in angles:
            x, waves = mpmath.cos(angle), [mpmath.mpf(1)]
            waves.append(2 * x * (order or 0.5))
            for n in range(2, len(modes)):  # Gegenbauer's recurrence, or Chebyshev's
                pair = (
                    (2 * x * (n + order - 1) / n, (n + 2 * order - 2) / n) if order else (2 * x, 1)
                )
                waves.append(pair[0] * waves[-1] - pair[1] * waves[-2])
            waves = [
                (1 + n / order if order else 1 + (n > 0)) * wave for n, wave in enumerate(waves)
            ]
            found.append([float(mpmath.log(scale * mpmath.fdot(waves, row))) for row in sums])
        return np.array(found)
