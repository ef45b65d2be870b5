"""What drift does to any first-passage law: it multiplies the driftless density."""

import jax.numpy as jnp
from jaxtyping import Array, Float


def tilt(
    kappa: Float[Array, "*#batch dim"], variance: Array | None, tau: Array, moved: Array | float
) -> tuple[Float[Array, "*#batch dim"], Array]:
    """The factor for an exit at time `tau`, as ``exp(slope . displacement + log_scale)``.

    All is in units of the threshold and the noise. The drift has mean `kappa` and, in each
    coordinate, `variance` across trials. `moved` is the squared length of the displacement.

    Returns
    -------
    slope, log_scale
    """
    squared = jnp.sum(kappa**2, -1)
    if variance is None:
        return kappa, -squared * tau / 2
    growth = 1 + tau * variance
    log_scale = (variance * moved - tau * squared) / (2 * growth)
    return kappa / growth[..., None], log_scale - kappa.shape[-1] / 2 * jnp.log(growth)
