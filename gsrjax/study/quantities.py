"""A hierarchy's draws as named quantities: what users read, plot and compare."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from gsrjax.inference.bayes.hierarchy import Latent
from gsrjax.study.conditions import Conditions
from gsrjax.study.effects import Effects
from gsrjax.study.layout import Layout


class Quantities(NamedTuple):
    """One parameter's draws. Each array starts with the axes ``chain`` and ``draw``."""

    personal: xr.DataArray
    group: xr.DataArray
    """The value for a typical participant, whose effects are all 0."""
    coefficients: xr.DataArray
    sd: xr.DataArray
    correlation: xr.DataArray
    learned: np.ndarray
    """For each condition, the share of the prior's variance that the data removed."""


def around_their_mean(angles: np.ndarray) -> np.ndarray:
    """Draws in radians, cut opposite their circular mean so that ordinary summaries hold."""
    mean = np.angle(np.exp(1j * angles).sum((0, 1)))
    return mean + (angles - mean + math.pi) % (2 * math.pi) - math.pi


def _labelled(values: np.ndarray, **coordinates: Any) -> xr.DataArray:
    counted = {"chain": np.arange(len(values)), "draw": np.arange(values.shape[1])}
    return xr.DataArray(values, counted | coordinates)


def _spans(effects: Mapping[str, Effects]) -> Iterator[tuple[slice, slice]]:
    common = own = 0
    for each in effects.values():
        ends = common + len(each.design.common.names), own + len(each.varying)
        yield slice(common, ends[0]), slice(own, ends[1])
        common, own = ends


def quantities_of(
    layout: Layout,
    latent: Latent,
    conditions: Mapping[str, Conditions],
    people: list[str],
) -> dict[str, Quantities]:
    """Every free parameter's quantities."""
    hierarchy, found = layout.hierarchy, {}
    uncentred = np.linalg.inv(hierarchy.centring)
    prior = uncentred / hierarchy.precision @ uncentred.T
    for (name, each), (common, own) in zip(
        layout.effects.items(), _spans(layout.effects), strict=True
    ):
        coefficients = latent.coefficients[..., common]
        labels, personal_labels, design = [""], np.array([""]), np.ones((1, 1))
        shared, varying = np.ones((len(people), 1)), np.ones((len(people), len(each.varying)))
        if name in conditions:
            rows, personal_labels = conditions[name].personal_rows, conditions[name].personal_names
            labels = conditions[name].names.tolist()
            design = each.design.common.at(conditions[name].rows)
            shared, varying = each.design.common.at(rows), each.own_at(rows)
        shape = (len(people), len(labels))
        group = coefficients @ design.T
        personal = (coefficients @ shared.T).reshape(*group.shape[:2], *shape) + np.einsum(
            "pce,abpe->abpc", varying.reshape(*shape, len(each.varying)), latent.effects[..., own]
        )
        if each.link.is_circular:
            group, personal = around_their_mean(group), around_their_mean(personal)
            turned = around_their_mean(coefficients)
            coefficients = np.where(hierarchy.angles[common], turned, coefficients)
        learned = 1 - group.var((0, 1)) / np.sum(design @ prior[common, common] * design, -1)
        pairs = {
            index: f"{each.varying[early - own.start]} with {each.varying[late - own.start]}"
            for index, (late, early) in enumerate(hierarchy.pairs)
            if own.start <= late < own.stop
        }
        found[name] = Quantities(
            _labelled(each.link.natural(personal), participant=people, condition=personal_labels),
            _labelled(each.link.natural(group), condition=labels),
            _labelled(coefficients, term=each.design.common.names),
            _labelled(latent.spreads[..., own], effect=each.varying),
            _labelled(latent.correlations[..., list(pairs)], pair=list(pairs.values())),
            learned,
        )
    return found


def as_dataset(quantities: Mapping[str, Quantities]) -> xr.Dataset:
    """Variables such as ``threshold``, ``group_threshold`` and ``sd_threshold``, for ArviZ."""
    variables = {}
    for parameter, own in quantities.items():
        name = parameter.replace("/", "_")  # which would start a branch of a DataTree
        for kind, values in zip(own._fields[:-1], own[:-1], strict=True):
            if values.size:
                if "condition" in values.dims and values.condition.values.tolist() == [""]:
                    values = values.squeeze("condition", drop=True)
                if kind == "personal" and "condition" in values.dims:  # one axis for both
                    values = values.assign_coords(condition=own.group.condition)
                own_axes = {d: f"{name}_{d}" for d in values.dims[2:] if d != "participant"}
                key = name if kind == "personal" else f"{kind}_{name}"
                variables[key] = values.rename(own_axes)
    return xr.Dataset(variables)
