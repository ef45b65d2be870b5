"""One job of each kind that spreads over devices, for test_devices.py to run as a process.

Usage: device_jobs.py FOLDER DEVICES [PORT PROCESS]
"""

import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from jax.experimental.multihost_utils import process_allgather
from tqdm import tqdm

import gsrjax as gj
from gsrjax import _devices
from gsrjax.study import recovery

DRAWS = 4000
FREE = {"drift": gj.Parameter([1.0, 0.0]), "threshold": gj.Parameter(1.0, "log"), "ndt": 0.3}


@jax.enable_x64(True)
def draws():
    """Each trial has a lean and a delay of its own, so a misplaced trial would show."""
    devices, key = jax.devices() if jax.device_count() > 1 else None, jax.random.key(0)
    lean, ndt = np.repeat(np.eye(2), DRAWS // 2, 0), 100.0 * np.arange(DRAWS)
    models = {
        "exact": gj.with_lapses(gj.cdm(2 * lean, 1.5, ndt=0.3), 0.1, 3.0),
        "stepped": gj.race(gj.spaces.orthogonal(2), 2 * lean, 1.0, ndt=ndt),
    }
    found = {}
    for name, model in models.items():
        trials = model.sample(key, devices=devices)
        shards = {shard.data.shape for shard in trials.rt.addressable_shards}
        assert shards == {(DRAWS // jax.device_count(),)}
        response, rt, _ = process_allgather(trials, tiled=True)
        found[name] = np.stack([response, rt - ndt * (name == "stepped")])
    return found


def people():
    """Five, which no number of devices here divides."""
    random, who = np.random.default_rng(0), np.repeat(np.arange(5), [60, 40, 50, 30, 60])
    return random.vonmises(0, 2, len(who)), 0.4 + random.gamma(3, 0.15, len(who)), who


def fits(response, rt, who):
    found = gj.maximize_likelihood(gj.cdm, FREE, response, rt, participant=who, progress=False)
    return np.array(
        [[f.log_likelihood, *f.vector, *f.curvature.covariance.ravel()] for f in found.values()]
    )


def chains():
    """Three, over more than one stretch. Longer ones would magnify differences in rounding."""
    from gsrjax.inference.bayes import nuts
    from gsrjax.inference.bayes.approach import Approach
    from gsrjax.study import dataset, fitting, layout, specification

    table = pd.DataFrame(dict(zip(("response", "rt", "id"), people(), strict=True)))
    task = {"model": "cdm", "response": "response", "rt": "rt", "participant": "id"}
    options = fitting.options_of(task | {"fix": {"lapse": 0, "ndt": 0.3}, "method": "nuts"})
    with jax.enable_x64(True):
        trials = dataset.load(table, options, [])
        laid = layout.lay_out(trials, specification.specify(trials, options, []), options)
        posterior = Approach(laid.problems, laid.hierarchy, 1, 0, False, None).posterior()
        random = np.random.default_rng(0)
        places = 0.3 * random.normal(size=(3, posterior.size))
        starts = [nuts.evaluated(posterior, place) for place in places]
        tuning = nuts.Tuning(0.1, np.ones(posterior.size), 0.0, 2)
        return nuts.run(posterior, starts, tuning, 30, random, tqdm(disable=True))[0].position


def study(folder):
    truth = {"drift": (1, 4), "threshold": (1, 2.5), "ndt": 0.3}
    options = {"model": "cdm", "fix": {"lapse": 0}, "progress": False, "starts": 1}
    found = gj.recover(60, truth, people=10, checkpoint=folder, **options).estimates
    return found[["participant", "true", "estimate", "std_error"]].to_numpy(float)


def faults():
    """One process's trouble stops them all, and they stay in step."""
    response, rt, who = people()
    with pytest.raises(ValueError, match="given different data"):
        fits(response, rt + jax.process_index(), who)
    with pytest.raises((ValueError, RuntimeError), match="participant 3 are impossible"):
        fits(response, np.where(who == 3, 0.2, rt), who)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", int(sys.argv[2]))
    if sys.argv[3:]:
        address = f"127.0.0.1:{sys.argv[3]}"
        jax.distributed.initialize(
            address,
            num_processes=2,
            process_id=int(sys.argv[4]),
            cluster_detection_method="deactivate",
            coordinator_bind_address=address,
        )
        faults()
    recovery._BATCH = 4
    found = {**draws(), "fits": fits(*people()), "chains": chains()}
    found["study"] = study(folder / "checkpoint")
    (folder / "checkpoint" / "people-5.json").unlink(missing_ok=True)
    found["resumed"] = study(folder / "checkpoint")
    if jax.device_count() == 1:
        _devices.accelerated = lambda: True
        found["chains as on a GPU"] = chains()
    np.savez(folder / "results.npz", **found)
