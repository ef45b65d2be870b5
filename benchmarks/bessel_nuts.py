"""The baseline of nuts.py: NumPyro's default NUTS on the CDM's usual 100-term Bessel series.

It has gsrjax's default model and priors, with non-centred effects and a chain on each core.
"""

import json
import os
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.infer import MCMC, NUTS
from scipy import special

ZEROS = special.jn_zeros(0, 100)
WEIGHTS = ZEROS / special.j1(ZEROS)
PRIORS = {"drift": (0, 5, 2), "threshold": (0.5, 1, 0.5), "ndt": (-1.2, 0.75, 0.5)}
PRIORS["lapse"] = (-4, 1.25, 1)
FACTORS = {"drift": "jitter", "threshold": "isSpeed"}


def density(angle, rt, drift, threshold, ndt):
    decision = jnp.maximum(rt - ndt, 1e-6)
    tau = decision / threshold**2
    series = jnp.exp(-(ZEROS**2) * tau[:, None] / 2) @ WEIGHTS / threshold**2
    tilt = jnp.exp(threshold * drift * jnp.cos(angle) - drift**2 * decision / 2)
    return jnp.where(tau > 0.02, series, 0) * tilt / (2 * np.pi)  # below that, it is rounding


def model(table):
    person, values = pd.factorize(table.Participant)[0], {}
    for name, (centre, level, effect) in PRIORS.items():
        factor = table[FACTORS[name]] if name in FACTORS else np.zeros(len(table))
        dummies = pd.get_dummies(factor, drop_first=True).to_numpy(float)
        size = 1 + dummies.shape[1]
        means, scales = np.eye(size)[0] * centre, np.where(np.arange(size), effect, level)
        common = numpyro.sample(f"centred_{name}", dist.Normal(means, scales).to_event(1))
        common = numpyro.deterministic(name, common.at[0].add(-dummies.mean(0) @ common[1:]))
        own = common[None]
        if person.max():
            spread = numpyro.sample(f"sd_{name}", dist.HalfNormal(effect).expand([size]))
            root = jnp.eye(1)
            if size > 1:
                root = numpyro.sample(f"root_{name}", dist.LKJCholesky(size, 2.0))
            white = numpyro.sample(f"z_{name}", dist.Normal().expand([person.max() + 1, size]))
            own = common + white @ root.T * spread
        values[name] = own[person, 0] + jnp.sum(own[person, 1:] * dummies, 1)
    rt, lapse = table.rt.to_numpy(), jax.nn.sigmoid(values["lapse"])
    threshold, ndt = jnp.exp(values["threshold"]), jnp.exp(values["ndt"])
    attentive = density(table.deviation.to_numpy(), rt, values["drift"], threshold, ndt)
    uniform = 1 / (2 * np.pi * table.groupby("Participant").rt.transform("max").to_numpy())
    numpyro.factor("trials", jnp.log((1 - lapse) * attentive + lapse * uniform).sum())


if __name__ == "__main__":
    numpyro.set_host_device_count(os.process_cpu_count())
    numpyro.enable_x64()
    table, (calls, warmup, kept) = pd.read_csv(sys.argv[1]), map(int, sys.argv[2:])
    kernel, times = NUTS(lambda: model(table)), []
    mcmc = MCMC(
        kernel,
        num_warmup=warmup,
        num_samples=kept,
        num_chains=os.process_cpu_count(),
        progress_bar=False,
    )
    for _ in range(calls):
        start = time.perf_counter()
        mcmc.run(jax.random.key(0))
        draws = jax.device_get(mcmc.get_samples(group_by_chain=True))
        times.append(time.perf_counter() - start)
    names = [key for name in PRIORS for key in (name, f"sd_{name}") if key in draws]
    print(json.dumps([times, np.concatenate([draws[key] for key in names], -1).tolist()]))
