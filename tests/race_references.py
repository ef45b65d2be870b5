"""Answers for races, worked out in NumPy and SciPy without any of the library's code."""

import numpy as np
from scipy import interpolate, special, stats

TIMES = np.geomspace(1e-4, 400, 4001)


def summarise(joint):
    """Shares and mean time from densities on `TIMES`, one column an alternative."""
    weighted, logs = joint * TIMES[:, None], np.log(TIMES)
    return np.trapezoid(weighted, logs, axis=0), np.trapezoid(weighted.sum(1) * TIMES, logs)


def first_of(density, survival):
    """Joint densities of the first among independent finishing times."""
    others = [np.delete(survival, i, 1).prod(1) for i in range(density.shape[1])]
    return density * np.stack(others, 1)


def racers(drifts, thresholds, times=TIMES):
    """Joint densities of independent racers with unit noise and positive drifts."""
    drifts, thresholds = np.broadcast_arrays(drifts, thresholds)
    law = stats.invgauss(1 / (drifts * thresholds), scale=thresholds**2)
    return first_of(law.pdf(times[:, None]), law.sf(times[:, None]))


def two_choice(drift, upper, lower):
    """Shares and mean time between planes at `upper` and `-lower`, by the gambler's ruin."""
    if drift == 0:
        return np.array([lower, upper]) / (upper + lower), upper * lower
    top = np.expm1(-2 * drift * lower) / np.expm1(-2 * drift * (upper + lower))
    return np.array([top, 1 - top]), (top * upper - (1 - top) * lower) / drift


def two_choice_densities(drift, upper, lower, times=TIMES):
    """Joint densities between two planes, by the method of images."""
    t, shifts = times[:, None], 2 * (upper + lower) * np.arange(-200, 201)
    columns = []
    for gap, rate in ((upper, drift), (lower, -drift)):
        images = (gap + shifts) / t * stats.norm.pdf(gap + shifts, scale=np.sqrt(t))
        columns.append(np.maximum(images.sum(1), 0) * np.exp(rate * gap - rate**2 * times / 2))
    return np.stack(columns, 1)


def triangle_densities(drift, threshold, start=(0.0, 0.0)):
    """Times, and joint densities at them, in an equilateral triangle, by the method of images."""
    angles = 2 * np.pi / 3 * np.arange(3)
    normals, drift = np.stack([np.cos(angles), np.sin(angles)], 1), np.asarray(drift)
    signs, frontier = {}, [(np.asarray(start, float), 1)]
    while frontier:
        point, sign = frontier.pop()
        name = tuple(np.round(point * 1234.5678).astype(int))
        if name not in signs and np.linalg.norm(point) < 40 * threshold:
            signs[name] = (*point, sign)
            frontier += [(point + 2 * (threshold - n @ point) * n, -sign) for n in normals]
    images = np.array(list(signs.values()))
    nodes, weights = np.polynomial.legendre.leggauss(48)
    half, times = np.sqrt(3) * threshold, np.geomspace(1e-3, 20, 200) * threshold**2
    joint = np.empty((len(times), 3))
    for face, normal in enumerate(normals):
        exits = threshold * normal + half * nodes[:, None] * np.array([-normal[1], normal[0]])
        apart = exits[:, None] - images[:, :2]
        push, squared = images[:, 2] * (apart @ normal), np.sum(apart**2, -1)
        tilt = half * weights * np.exp((exits - start) @ drift)
        for row, t in enumerate(times):
            flux = np.sum(push * np.exp(-squared / (2 * t)), 1) / (4 * np.pi * t**2)
            joint[row, face] = flux @ tilt * np.exp(-drift @ drift * t / 2)
    return times, joint


def triangle(drift, threshold, start=(0.0, 0.0)):
    """Shares and mean time in an equilateral triangle."""
    times, joint = triangle_densities(drift, threshold, start)
    joint, logs = joint * times[:, None], np.log(times)
    return np.trapezoid(joint, logs, axis=0), np.trapezoid(joint.sum(1) * times, logs)


def triangle_log_prob(drift, threshold, response, time):
    """Each trial's log density in an equilateral triangle."""
    times, joint = triangle_densities(drift, threshold)
    usable = (joint > 1e-9).all(1)
    spline = interpolate.CubicSpline(np.log(times[usable]), np.log(joint[usable]))
    return spline(np.log(np.maximum(time, 1e-3)))[np.arange(len(time)), response]


def triangle_fit(response, rt, near):
    """The drift, threshold and non-decision time of greatest likelihood, by scoring from `near`."""
    response, rt, point = np.asarray(response), np.asarray(rt, float), np.array(near, float)

    def each(p):
        return triangle_log_prob(p[:2], p[2], response, rt - p[3])

    for _ in range(3):
        scores = np.array([each(point + h) - each(point - h) for h in 1e-4 * np.eye(4)]) / 2e-4
        point += np.linalg.solve(scores @ scores.T, scores.sum(1))
    return point


def sphere_mean_time(speed, threshold, dim):
    """The mean time from a sphere's centre, with unit noise."""
    if speed == 0:
        return threshold**2 / dim
    kappa = speed * threshold
    return threshold / speed * special.ive(dim / 2, kappa) / special.ive(dim / 2 - 1, kappa)


def linear_ballistic(drifts, sd, start_range, threshold, times=TIMES):
    """Joint densities of the linear ballistic accumulator, with untruncated normal rates."""
    t, norm = times[:, None], stats.norm
    near = (threshold - start_range - t * drifts) / (t * sd)
    far = (threshold - t * drifts) / (t * sd)
    density = drifts * (norm.cdf(far) - norm.cdf(near)) + sd * (norm.pdf(near) - norm.pdf(far))
    survival = far * norm.cdf(far) + norm.pdf(far) - near * norm.cdf(near) - norm.pdf(near)
    return first_of(density / start_range, t * sd * survival / start_range)


def assert_agrees(trials, shares, mean_time, column=None):
    """Mean time within 0.5% and shares within 0.005, on all trials or on one column of them."""
    response, rt = (np.asarray(x if column is None else x[:, column]) for x in trials[:2])
    assert abs(rt.mean(dtype=float) / mean_time - 1) < 0.005
    if shares is not None:
        found = np.bincount(response, minlength=len(shares)) / len(response)
        assert np.abs(found - shares).max() < 0.005


def shares_of(trials, size):
    """The share of trials that chose each alternative."""
    return (np.asarray(trials.response)[..., None] == np.arange(size)).mean(0)


def directions(degrees):
    """Unit vectors in the plane."""
    angles = np.radians(degrees)
    return np.stack([np.cos(angles), np.sin(angles)], -1)
