"""A decision model: a space, dynamics, a boundary and a non-decision time."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from gsrjax import _checks, likelihoods
from gsrjax._batching import map_slices
from gsrjax._parts import ranks_of, replace
from gsrjax.boundaries import AbstractBoundary
from gsrjax.dynamics import AbstractDynamics, AbstractWalk, Ballistic
from gsrjax.interface import AbstractModel, _run
from gsrjax.likelihoods import delays
from gsrjax.likelihoods.base import AbstractLikelihood
from gsrjax.simulation import ballistic, collapsing, exact, lattice, stepping
from gsrjax.simulation.compatibility import check_parts
from gsrjax.simulation.lanes import Delay, Job, Results
from gsrjax.simulation.pace import Stepping
from gsrjax.simulation.trials import Exits, Paths, Trials
from gsrjax.spaces import AbstractSpace, Hypersphere
from gsrjax.special.logspace import log_complement, log_sum, log_weighted_sum

_NARROW = 1e-4  # as a share of the decision time, a range of ndt this small acts as its midpoint
_NDT_NODES = 24
_MAX_PATH_NUMBERS = 2**27


class Model(AbstractModel):
    """Evidence moves by `dynamics` until it meets `boundary`; `space` names the response.

    Parameters
    ----------
    ndt, ndt_range
        Non-decision time in seconds, uniform on ``[ndt, ndt + ndt_range]``.
    """

    space: AbstractSpace
    dynamics: AbstractDynamics
    boundary: AbstractBoundary
    ndt: Float[Array, "*#batch"]
    ndt_range: Float[Array, "*#batch"] | None
    stepping: Stepping | None

    def __init__(
        self,
        space: AbstractSpace,
        dynamics: AbstractDynamics,
        boundary: AbstractBoundary,
        ndt: ArrayLike = 0.0,
        ndt_range: ArrayLike = 0.0,
    ) -> None:
        for name, part, kind in (
            ("space", space, AbstractSpace),
            ("dynamics", dynamics, AbstractDynamics),
            ("boundary", boundary, AbstractBoundary),
        ):
            if not isinstance(part, kind):
                raise TypeError(f"{name} must be an {kind.__name__}; got {type(part).__name__}.")
        self.space, self.dynamics, self.boundary = space, dynamics, boundary
        self.ndt = _checks.non_negative("ndt", ndt)
        self.ndt_range = _checks.optional("ndt_range", ndt_range)
        self.stepping = None

    def __check_init__(self) -> None:
        _ = self.batch_shape
        check_parts(self.space, self.dynamics, self.boundary)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return _checks.broadcast_shapes(
            space=self.space.batch_shape,
            drift=self.dynamics.batch_shape,
            threshold=self.boundary.batch_shape,
            ndt=self.ndt.shape,
            ndt_range=() if self.ndt_range is None else self.ndt_range.shape,
        )

    @property
    def likelihood_method(self) -> str | None:
        """The exact method behind `log_prob`, or `None` if the model has none."""
        likelihood = likelihoods.exact(self.space, self.dynamics, self.boundary)
        return None if likelihood is None else likelihood.name

    @property
    def sampling_method(self) -> str:
        """The method behind `sample`, such as ``"exact"`` or ``"stepping"``."""
        if isinstance(self.dynamics, Ballistic):
            return "ballistic"
        methods = {
            "exact": exact.draws,
            "lattice": lattice.applies,
            "collapsing": collapsing.applies,
        }
        fits = (name for name, applies in methods.items() if applies(self.dynamics, self.boundary))
        return next(fits, "stepping") if self.stepping is None else "stepping"

    def with_stepping(self, step: float | None = None, max_time: float | None = None) -> Model:
        """The same model, sampled by stepping even if it has exact draws.

        Parameters
        ----------
        step
            One fixed step for a diffusion, in seconds. By default each trial's steps follow
            its own time scale, and lengthen far from the boundary.
        max_time
            Decisions that take longer, in seconds, come back unfinished. By default it is
            1,000 times what noise alone would take to reach the farthest face.
        """
        if isinstance(self.dynamics, Ballistic):
            raise TypeError("Ballistic dynamics are solved exactly, and take no steps.")
        if step is not None and isinstance(self.dynamics, AbstractWalk):
            raise ValueError(
                f"The steps of {type(self.dynamics).__name__} belong to the model; set its "
                "step_time, and not the simulator's step."
            )
        return replace(self, stepping=Stepping(step, max_time))

    def sample_exits(self, key: PRNGKeyArray, shape: int | Sequence[int] = ()) -> Exits:
        """Draw decisions as `sample` does, with their last states and no non-decision time."""
        return _run("_sample_exits", self._sample_shape(key, shape), self, key)

    def sample_paths(
        self, key: PRNGKeyArray, shape: int | Sequence[int] = (), length: int = 2000
    ) -> Paths:
        """Draw trials with the first `length` points of their paths.

        A diffusion takes about 200 even steps in a typical trial, unless `with_stepping` has
        set the step. A ballistic path has two points.
        """
        whole = self._sample_shape(key, shape)
        room = _checks.count("length", length, 2, _MAX_PATH_NUMBERS)
        if math.prod(whole) * room * (self.space.dim + 1) > _MAX_PATH_NUMBERS:
            raise ValueError(
                f"{math.prod(whole)} paths of {room} points need too much memory. Draw fewer, or "
                "give a smaller length."
            )
        return _run("_sample_paths", (*whole, room), self, key)

    def _check_density(self) -> None:
        likelihoods.general.check(self.dynamics, self.boundary)

    def _likelihood(self) -> AbstractLikelihood:
        likelihood = likelihoods.exact(self.space, self.dynamics, self.boundary)
        if likelihood is None:
            start = "" if self.dynamics.start is None else " with a start"
            raise NotImplementedError(
                f"{type(self.dynamics).__name__} dynamics{start} and the boundary "
                f"{type(self.boundary).__name__} have no exact likelihood on this space. Use "
                "gsrjax.SimulatedLikelihood(model, key), or summarise `model.sample`."
            )
        return likelihood

    def _job(self, shape: tuple[int, ...], keep_state: bool, delayed: bool = True) -> Job:
        delay = (
            Delay(self.ndt, self.ndt_range) if delayed else Delay(jnp.zeros_like(self.ndt), None)
        )
        surface = self.boundary.surface(self.space)
        return Job(self.space, self.dynamics, surface, delay, shape, keep_state)

    def _simulate(self, key: PRNGKeyArray, job: Job) -> Results:
        if self.sampling_method == "ballistic":
            return job.spread(lambda key, own: ballistic.simulate(key, own)[0], key)
        if self.sampling_method == "lattice":
            return job.spread(lambda key, own: lattice.simulate(key, own, self.boundary), key)
        if self.sampling_method == "collapsing":
            law = partial(likelihoods.general.GeneralLikelihood, Hypersphere(self.space.dim))
            return job.spread(lambda key, own: collapsing.simulate(key, own, law), key)
        settings = self.stepping or Stepping()
        return job.spread(lambda key, own: stepping.simulate(key, own, settings)[0], key)

    def _sample(self, shape: tuple[int, ...], key: PRNGKeyArray) -> Trials:
        if self.sampling_method != "exact":
            return self._simulate(key, self._job(shape, keep_state=False)).trials(shape)
        exits = self._sample_exits(shape, key)
        delay = Delay(self.ndt, self.ndt_range).draw(jax.random.split(key)[1], shape)
        return Trials(exits.response, exits.time + delay, exits.finished)

    def _sample_exits(self, shape: tuple[int, ...], key: PRNGKeyArray) -> Exits:
        if self.sampling_method == "exact":
            key = jax.random.split(key)[0]
            return exact.sample(key, self.space, self.dynamics, self.boundary, shape)  # type: ignore[arg-type]
        results = self._simulate(key, self._job(shape, keep_state=True, delayed=False))
        assert results.state is not None
        return Exits(*results.trials(shape), results.state.reshape(*shape, self.space.dim))

    def _sample_paths(self, whole: tuple[int, ...], key: PRNGKeyArray) -> Paths:
        shape, job = whole[:-1], self._job(whole[:-1], keep_state=False)
        if self.sampling_method == "ballistic":
            results, record = ballistic.simulate(key, job, whole[-1])
        else:
            results, record = stepping.simulate(key, job, self.stepping or Stepping(), whole[-1])
        assert record is not None
        trials, rows = results.trials(shape), record.rows.reshape(*whole, 1 + self.space.dim)
        complete = trials.finished & (record.points.reshape(shape) <= whole[-1])
        return Paths(trials, rows[..., 0], rows[..., 1:], complete)

    def _log_prob(self, shape: tuple[int, ...], response: Array, rt: Array) -> Array:
        in_space = jax.tree.map(lambda _: self.space.parameter_rank, self.space)
        parts = {"dynamics": ranks_of(self.dynamics), "boundary": ranks_of(self.boundary)}
        own = replace(jax.tree.map(lambda _: 0, self), space=in_space, **parts)
        ranks = own, len(self.space.response_shape), 0
        plain = self.ndt_range is None or self._has_delay_table(shape)
        at_once = self._likelihood().at_once // (1 if plain else _NDT_NODES)
        return map_slices(
            lambda shape, model, *trials: model._log_joint(shape, *trials),
            (self, response, rt),
            ranks,
            shape,
            at_once,
        )

    def _log_joint(self, shape: tuple[int, ...], response: Array, rt: Array) -> Array:
        likelihood = self._likelihood()
        density = self._delayed(lambda time: likelihood.log_joint(response, time), shape, rt)
        return jnp.where(self.space.contains(response), density, -jnp.inf)

    def _time_log_prob(self, shape: tuple[int, ...], rt: Array) -> Array:
        return self._delayed(self._likelihood().log_time, shape, rt)

    def _response_log_prob(self, shape: tuple[int, ...], response: Array) -> Array:
        density = self._likelihood().log_response(response, len(shape))
        return jnp.where(self.space.contains(response), density, -jnp.inf)

    def _mean_time(self, shape: tuple[int, ...]) -> Array:
        delay = self.ndt if self.ndt_range is None else self.ndt + self.ndt_range / 2
        return self._likelihood().mean_time() + delay

    def _elapsed(self, rt: Array) -> tuple[Array, Array]:
        """The time since the least `ndt` where a response is possible (else 1), and where so."""
        possible = (rt > self.ndt) & (rt < jnp.inf)
        return jnp.where(possible, rt - self.ndt, 1), possible

    def _ndt_nodes(self, shape: tuple[int, ...], elapsed: Array) -> tuple[Array, Array]:
        """Decision times and weights that average over `ndt_range`."""
        assert self.ndt_range is not None
        late = jnp.broadcast_to(elapsed, shape)
        narrow = self.ndt_range < _NARROW * late
        spread = jnp.where(narrow, 1, self.ndt_range)
        early = jnp.maximum(late - spread, 0)
        times, weights = self._likelihood().time_nodes(early, late, _NDT_NODES)
        times = jnp.where(narrow, late - self.ndt_range / 2, times)
        spread = jnp.where(early > 0, late - early, spread)  # as rounded, to match the weights
        return times, jnp.where(narrow, 1 / len(times), weights / spread)

    def _has_delay_table(self, shape: tuple[int, ...]) -> bool:
        assert self.ndt_range is not None
        return delays.pays(self._likelihood(), self.ndt_range, shape)

    def _delayed(
        self, log_density: Callable[[Array], Array], shape: tuple[int, ...], rt: Array
    ) -> Array:
        """A log density of the decision time, turned into one of the response time."""
        elapsed, possible = self._elapsed(rt)
        if self.ndt_range is None:
            return jnp.where(possible, log_density(elapsed), -jnp.inf)
        if self._has_delay_table(shape):
            likelihood = self._likelihood()
            assert isinstance(likelihood, likelihoods.SphereLikelihood)
            time, rest = delays.stand_in(likelihood, self.ndt_range, self._ndt_nodes, elapsed)
            return jnp.where(possible, log_density(time) + rest, -jnp.inf)
        times, weights = self._ndt_nodes(shape, elapsed)
        return jnp.where(possible, log_weighted_sum(log_density(times), weights), -jnp.inf)

    def _time_log_tails(self, shape: tuple[int, ...], rt: Array) -> tuple[Array, Array]:
        """Integrate the smaller tail, and take the other as its complement."""
        likelihood = self._likelihood()
        elapsed, possible = self._elapsed(rt)
        elapsed = jnp.broadcast_to(elapsed, shape)
        spread = 0 if self.ndt_range is None else self.ndt_range
        slow = elapsed - spread / 2 > likelihood.typical_time()
        times, weights = likelihood.time_nodes(
            jnp.where(slow, elapsed, 0), jnp.where(slow, jnp.inf, elapsed - spread)
        )
        if self.ndt_range is not None:  # decisions that fall in the tail for some ndt only
            inner, inner_weights = self._ndt_nodes(shape, elapsed)
            share = jnp.maximum(jnp.where(slow, spread - (elapsed - inner), elapsed - inner), 0)
            times = jnp.concatenate([times, inner])
            weights = jnp.concatenate([weights, inner_weights * share])
        tail = log_weighted_sum(likelihood.log_time(times), weights)
        never: Array | float = -jnp.inf
        if isinstance(likelihood, likelihoods.AbstractIndependent):  # all may drift away for good
            never = likelihood.log_never()
            both = log_sum([tail, jnp.asarray(never)])
            tail = jnp.where(slow, both, tail)
        slow = jnp.where(possible, slow, rt > self.ndt)
        tail = jnp.where(possible, tail, jnp.where(slow, never, -jnp.inf))
        rest = log_complement(tail)
        return jnp.where(slow, rest, tail), jnp.where(slow, tail, rest)
