"""Adapters to lymph-model (the `peers` extra), the reference for tests and benchmarks."""

import numpy as np

from lymphplanner.risk.spread import SIDES, Midline, ModelKind


def build_peer_model(model):
    import lymph
    from lymph.diagnosis_times import Distribution
    from scipy.stats import binom

    levels = model.graph.levels
    graph = {("tumor", "T"): list(levels)}
    graph |= {("lnl", name): [b for a, b in model.graph.arcs if a == name] for name in levels}
    unilateral_options = {
        "max_time": model.max_time,
        "allowed_states": list(range(model.state_count)),
    }
    if model.side_count == 1:
        peer = lymph.models.Unilateral(graph, **unilateral_options)
    elif model.kind is ModelKind.TWO_SIDED:
        peer = lymph.models.Bilateral(graph, uni_kwargs=unilateral_options)
    else:
        evolving = model.kind is ModelKind.EVOLVING_MIDLINE
        peer = lymph.models.Midline(graph, use_midext_evo=evolving, uni_kwargs=unilateral_options)
    steps = model.max_time
    peer.set_distribution("early", binom.pmf(np.arange(steps + 1), steps, model.early_p))
    coefficients = 2.0**steps * binom.pmf(np.arange(steps + 1), steps, 0.5)

    def compute_late_prior(support, p=0.5):
        return coefficients * p**support * (1 - p) ** (steps - support)

    peer.set_distribution("late", Distribution(compute_late_prior, max_time=steps))
    return peer


def convert_peer_parameters(model, values):
    """Convert the parameter vector `values` of `model` to keyword arguments of `set_params`."""
    peer_names = {"crossing": "midext_prob", "p late": "late_p"}
    named = {}
    for name, value in zip(model.parameter_names, values, strict=True):
        kind, *rest = name.split()
        if kind == "b":
            name = f"{rest[0]}_" * (model.side_count == 2) + f"Tto{rest[1]}_spread"
        elif kind == "t":
            name = f"{rest[0].replace('>', 'to')}_spread"
        named[peer_names.get(name, name)] = float(value)
    return named


def build_peer_table(model, calls, t_category, midline):
    """Return a lyDATA data frame with `calls[side, level, patient]` as the modality `scan`."""
    import pandas as pd

    def to_boolean_series(values):
        return pd.Series([None if np.isnan(v) else bool(v) for v in values], dtype=object)

    crossing = np.where(midline == Midline.UNKNOWN, np.nan, midline != Midline.LATERAL)
    columns = {("tumor", "core", "t_stage"): t_category}
    columns["tumor", "core", "extension"] = to_boolean_series(crossing)
    for side, rows in zip(SIDES, calls, strict=False):
        for level, row in zip(model.graph.levels, rows, strict=True):
            columns["scan", side, level] = to_boolean_series(row)
    return pd.DataFrame(columns)
