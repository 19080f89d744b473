"""Fit all classifiers on one development set. Held-out nodes are only predicted."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from lymphplanner.errors import InputError
from lymphplanner.nodes.classifier import MAX_Z_SCORE, Combination, PhaseNetwork
from lymphplanner.nodes.evaluation import Booleans, Floats, Indices
from lymphplanner.nodes.training_result import NETWORK, SIZE_ONLY, FeatureCounts
from lymphplanner.storage.tables import normalise_name
from lymphplanner.training.nodes.cohort import NodeCohort
from lymphplanner.training.nodes.feature_selection import (
    MIN_ICC,
    compute_icc,
    select_mrmr_features,
    select_significant_features,
)
from lymphplanner.training.nodes.perceptron import train_layers

MRMR_FEATURES = 10
MIN_SECOND_READINGS = 5
SIZE_FEATURES = ("voxelvolume", "leastaxislength", "majoraxislength")

_BASELINES: dict[str, Callable[[int], Any]] = {
    "SVM": lambda seed: SVC(class_weight="balanced"),
    "tree": lambda seed: DecisionTreeClassifier(max_depth=3, min_samples_leaf=5, random_state=seed),
    "forest": lambda seed: RandomForestClassifier(100, min_samples_leaf=3, random_state=seed),
}

ModelKey = tuple[str, tuple[str, ...]]
"""A method's name and the phases that it combines."""


@dataclass(frozen=True, eq=False)
class FittedModels:
    networks: Mapping[str, PhaseNetwork]
    counts: Mapping[str, FeatureCounts]
    combinations: Mapping[ModelKey, Combination]
    probabilities: Mapping[ModelKey, Floats]
    """Predicted probabilities for every node of the cohort, including held-out ones."""


def fit_models(cohort: NodeCohort, selected: Booleans, seed: int) -> FittedModels:
    """Fit every method on the `selected` nodes of `cohort`.

    As in the paper, two thirds of the patients form the training set. The rest form the validation
    set, for early stopping, phase weights and thresholds.
    """
    validation = cohort.assign_folds(selected, 3, seed) == 0
    training, label = selected & ~validation, cohort.label
    networks, counts = {}, {}
    outputs: dict[str, dict[str, Floats]] = {method: {} for method in (NETWORK, *_BASELINES)}
    sizes = []
    for phase, values in cohort.values.items():
        names = cohort.names[phase]
        mean, scale = values[training].mean(axis=0), values[training].std(axis=0)
        varies = scale > 1e-9 * np.maximum(np.abs(mean), 1e-3)
        standardised = np.clip(
            (values - mean) / np.where(varies, scale, 1), -MAX_Z_SCORE, MAX_Z_SCORE
        )
        stable, read_twice = _select_reproducible_features(
            values[selected], cohort.second_reader_values[phase][selected], varies
        )
        significant_indices = stable[
            select_significant_features(values[training][:, stable], label[training])
        ]
        counts[phase] = FeatureCounts(len(names), read_twice, len(stable), len(significant_indices))

        layers = train_layers(
            standardised[selected][:, significant_indices],
            label[selected],
            validation[selected],
            seed,
        )
        network = PhaseNetwork(
            tuple(names[i] for i in significant_indices),
            mean[significant_indices],
            scale[significant_indices],
            layers,
        )
        networks[phase], outputs[NETWORK][phase] = (
            network,
            network.compute_logits(values[:, significant_indices]),
        )
        mrmr_indices = significant_indices[
            select_mrmr_features(
                values[training][:, significant_indices], label[training], MRMR_FEATURES
            )
        ]
        for method, make_model in _BASELINES.items():
            outputs[method][phase] = _fit_and_score(
                make_model(seed), standardised[:, mrmr_indices], label, training
            )
        sizes += [standardised[:, i] for i, n in enumerate(names) if _is_size(n)]

    combinations, probabilities = {}, {}
    groups = dict.fromkeys([tuple(cohort.values), *((phase,) for phase in cohort.values)])
    models = {(m, group): {p: outputs[m][p] for p in group} for m in outputs for group in groups}
    if sizes:
        by_size = _fit_and_score(LogisticRegression(), np.column_stack(sizes), label, training)
        models[SIZE_ONLY, tuple(cohort.values)] = {SIZE_ONLY: by_size}
    for key, parts in models.items():
        combinations[key] = _fit_combination(
            {p: part[validation] for p, part in parts.items()}, label[validation]
        )
        probabilities[key] = combinations[key].compute_probability(parts)
    return FittedModels(networks, counts, combinations, probabilities)


def _is_size(name: str) -> bool:
    return normalise_name(name).endswith(SIZE_FEATURES)


def _select_reproducible_features(
    first: Floats, second: Floats, varies: Booleans
) -> tuple[Indices, int]:
    """Return the indices of reproducible features, and the ICC's sample size (0 if skipped)."""
    has_second_reading = ~np.isnan(second[:, 0])
    count = int(has_second_reading.sum()) if has_second_reading.sum() >= MIN_SECOND_READINGS else 0
    if not varies.any():
        raise InputError("No feature differs between the nodes.")
    stable = (
        varies & (compute_icc(first[has_second_reading], second[has_second_reading]) > MIN_ICC)
        if count
        else varies
    )
    if not stable.any():
        raise InputError(f"The two readers agree on no feature (ICC above {MIN_ICC}).")
    return np.flatnonzero(stable), count


def _fit_and_score(model: Any, values: Floats, label: Booleans, training: Booleans) -> Floats:
    """Fit the scikit-learn `model` on the `training` rows; return decision scores for all rows."""
    model.fit(values[training], label[training])
    if hasattr(model, "decision_function"):
        return model.decision_function(values)
    probability = np.clip(model.predict_proba(values)[:, 1], 0.02, 0.98)
    return np.log(probability / (1 - probability))


def _fit_combination(outputs: Mapping[str, Floats], label: Booleans) -> Combination:
    """Fit the phase weights by logistic regression, and the threshold by Youden's index.

    The validation set is small, so weights are positive and regularised toward equal values.
    """
    inputs = np.column_stack(list(outputs.values()))
    equal = np.full(len(outputs), 1 / len(outputs))

    def compute_loss(values: Floats) -> float:
        log_odds = values[0] + inputs @ values[1:]
        log_loss = np.logaddexp(0, np.where(label, -log_odds, log_odds)).sum()
        return log_loss + ((values[1:] - equal) ** 2).sum() / 2

    bounds = [(None, None), *[(0.01, None)] * len(outputs)]
    intercept, *weights = minimize(compute_loss, [0, *equal], bounds=bounds).x.tolist()
    combination = Combination(dict(zip(outputs, weights, strict=True)), intercept, 0.5)
    probability = combination.compute_probability(outputs)
    values = np.unique(probability)
    thresholds = np.concatenate([values[:1], (values[1:] + values[:-1]) / 2])
    predicted_positive = probability >= thresholds[:, None]
    youden = predicted_positive[:, label].mean(axis=1) - predicted_positive[:, ~label].mean(axis=1)
    return replace(combination, threshold=float(thresholds[youden.argmax()]))
