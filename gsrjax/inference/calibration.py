"""Making a few typical exits speak for every draw of their bank.

At each of some reference drifts, all of a bank's draws give a kernel estimate. The exits of a node
get one small correction each, such that they give those estimates too. They then only interpolate
between the references, so the noise of a trial's density falls as the bank grows.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Float

from gsrjax._parts import replace
from gsrjax.inference.exits import Picked, TypicalExits
from gsrjax.inference.weights import Exits, Mixture, log_factor
from gsrjax.likelihoods.kernel import Smoother

_REFERENCES = 96
_RIDGE = 0.3  # a correction's prior variance is its inverse
_ITERATIONS = 24
_FEW = 5  # draws under a kernel, below which its estimate is not believed


class References(NamedTuple):
    """Scaled drifts that lie among and around the anchor's."""

    drifts: Float[np.ndarray, "references size"]
    focus: Float[np.ndarray, " size"] | None
    """If the anchor's differ by trial, a fairly strong one, for which to choose bandwidths."""


def references(drift: np.ndarray, spread: float) -> References:
    """Some of the anchor's drifts, made weaker or stronger, and moved at random by `spread`."""
    random, size = np.random.default_rng(1), drift.shape[-1]
    rows = drift.reshape(-1, size)
    own = rows[np.resize(random.permutation(len(rows)), _REFERENCES)]
    strengths = np.linspace(0.75, 1.25, _REFERENCES)[:, None]
    moved = own * strengths + spread / size**0.5 * random.normal(size=own.shape)
    strong = own[np.argsort(np.sum(own**2, -1))[3 * _REFERENCES // 4]]
    return References(moved.astype(own.dtype), strong if len(rows) > 1 else None)


def _in(dtype: Any, tree: Any) -> Any:
    return jax.tree.map(lambda x: x.astype(dtype) if x.dtype.kind == "f" else x, tree)


@jax.jit
@jax.default_matmul_precision("highest")
def calibrated(
    picked: Picked,
    smoother: Smoother,
    paces: Float[Array, " banks"],
    every: Exits,
    projection: Array | None,
    mixture: Mixture,
    drifts: Float[Array, "references size"],
) -> TypicalExits:
    """Each bank's `picked` exits, corrected so as to speak for `every` draw of that bank."""
    dtype = paces.dtype
    picked, smoother, paces, every, projection, mixture, drifts = _in(
        jnp.float32, (picked, smoother, paces, every, projection, mixture, drifts)
    )
    # The references' biases would add up while their noise does not, so narrow the kernels.
    *across, in_time = smoother.kernels
    kernels = (*(None if kernel is None else kernel**2 for kernel in across), in_time)

    def one(bank: tuple[Any, ...]) -> TypicalExits:
        picked, pace, exits, projection, mixture = bank
        own = replace(smoother, first=smoother.first + pace, kernels=kernels)
        within = drifts if projection is None else drifts @ projection
        return _bank(picked, own, exits, mixture, within)

    return _in(dtype, jax.lax.map(one, (picked, paces, every, projection, mixture)))


def _bank(
    picked: Picked, smoother: Smoother, exits: Exits, mixture: Mixture, drifts: Array
) -> TypicalExits:
    variance, dims = mixture.variance, mixture.dims

    def at_nodes(drift: Array) -> Array:
        weights = exits.weights(drift, variance, fused=False)
        return smoother.estimate(exits.bins, weights).log_shares(picked.log_times)

    wanted = jnp.moveaxis(jax.lax.map(at_nodes, drifts, batch_size=16), 0, -1)
    own = smoother.estimate(exits.bins, (exits.log_proposal < jnp.inf).astype(drifts.dtype))
    counts = jnp.exp(wanted) * smoother.draws * smoother.footprint[:, None, None]
    ratios = wanted - own.log_shares(picked.log_times)[..., None]
    # Blending three nodes will add an eighth of the second difference.
    ratios = ratios.at[:, 1:-1].add(-jnp.diff(ratios, 2, axis=1) / 8)

    def node(time: Array, codes: Array, ratios: Array, counts: Array) -> tuple[Array, Array]:
        """A ridge regression of the references' errors on the exits' shares of the weight."""
        moved = codes.astype(time.dtype) * picked.unit
        proposal = mixture.log_density(moved, time) + math.log(moved.shape[1])
        logs = jax.vmap(lambda own: log_factor(own, variance, moved, time, dims))(drifts) - proposal
        found = jax.nn.logsumexp(logs, 1)
        shares = jnp.exp(logs - found[:, None])
        trusted = shares.T * counts**2 / (counts + _FEW)
        gram = trusted @ shares + _RIDGE * jnp.eye(len(proposal), dtype=time.dtype)
        # Batches for LAPACK wait for XLA's threads, and hang when as many fits hold those.
        return proposal, cg(gram, trusted @ (ratios - found), tol=1e-4, maxiter=_ITERATIONS)[0]

    proposal, corrections = jax.lax.map(
        lambda cell: jax.vmap(node)(jnp.exp(picked.log_times), *cell),
        (picked.codes, ratios, counts),
    )
    spread = jnp.zeros((), drifts.dtype) if variance is None else variance
    found = TypicalExits(own, picked, proposal, corrections, dims)
    return found.normalised(smoother.log_times, drifts, spread)
