"""A trained node classifier and its bundle (`manifest.json`, `weights.npz`), run with numpy."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lymphplanner.errors import InputError
from lymphplanner.nodes.classifier_schema import (
    CLASSIFIER_BUNDLE,
    WEIGHTS_FILE,
    ClassifierManifest,
    StoredCombination,
    StoredPerformance,
)
from lymphplanner.nodes.evaluation import Floats, Performance
from lymphplanner.nodes.feature_table import SINGLE, Features, PhaseColumns
from lymphplanner.nodes.radiomics.settings import FeatureSettings, StoredFeatureSettings
from lymphplanner.storage.bundles import encode_arrays
from lymphplanner.storage.documents import attribute_errors_to
from lymphplanner.storage.tables import normalise_name

LAYER_COUNT = 5
MAX_Z_SCORE = 5
"""Standardised features are clipped to this many standard deviations."""
MAX_OUTLIER_FRACTION = 0.1
TRAINING_ADVICE = (
    "No classifier comes with the app, since no public set of nodes with pathology exists. "
    "Train one on your own nodes with: lymphplanner nodes train TABLE -o DIRECTORY"
)


@dataclass(frozen=True, eq=False)
class PhaseNetwork:
    features: tuple[str, ...]
    mean: Floats
    scale: Floats
    layers: tuple[tuple[Floats, Floats], ...]
    """Each layer's weights `[out, in]` and biases, with a ReLU between layers."""

    def compute_logits(self, values: Floats) -> Floats:
        activations = np.clip((values - self.mean) / self.scale, -MAX_Z_SCORE, MAX_Z_SCORE)
        for weights, biases in self.layers[:-1]:
            activations = np.maximum(activations @ weights.T + biases, 0)
        return (activations @ self.layers[-1][0].T + self.layers[-1][1])[..., 0]


@dataclass(frozen=True)
class Combination:
    """A logistic model that combines the network outputs of one or both phases."""

    weights: dict[str, float]
    intercept: float
    threshold: float
    """The minimum probability of a positive prediction."""
    held_out: Performance | None = None

    def compute_probability(self, outputs: Mapping[str, Floats]) -> Floats:
        log_odds = self.intercept + sum(w * outputs[phase] for phase, w in self.weights.items())
        return np.exp(-np.logaddexp(0, -np.asarray(log_odds)))


@dataclass(frozen=True)
class Manifest:
    name: str
    description: str
    neck: bool
    """Whether it was trained on nodes of the neck."""
    settings: FeatureSettings | None
    combinations: tuple[Combination, ...]
    features: dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class NodeScore:
    probability: float
    positive: bool
    combination: Combination
    out_of_distribution: bool
    """Whether more than `MAX_OUTLIER_FRACTION` of the features exceed `MAX_Z_SCORE`."""

    def __str__(self) -> str:
        call = "positive" if self.positive else "negative"
        text = (
            f"{self.probability:.0%}: {call} at the threshold of {self.combination.threshold:.0%}"
        )
        return text + (
            "; but this node is unlike the training nodes" if self.out_of_distribution else ""
        )


@dataclass(frozen=True, eq=False)
class Classifier:
    manifest: Manifest
    networks: Mapping[str, PhaseNetwork]

    @property
    def feature_settings(self) -> FeatureSettings:
        """The extraction settings; raises `InputError` if training used external features."""
        if self.manifest.settings is None:
            raise InputError(
                "This classifier was trained on features from other software, so it cannot score "
                "an image.",
                advice="Score a table that was made in the same way as its training table.",
            )
        return self.manifest.settings

    def get_combination(self, phases: Collection[str]) -> Combination:
        """Return the combination for exactly `phases`; raise `InputError` if there is none."""
        for combination in self.manifest.combinations:
            if combination.weights.keys() == set(phases):
                return combination
        expected_input = (
            "one image with no phase named" if SINGLE in self.networks else "named phases"
        )
        raise InputError(f"This classifier takes {expected_input} ({', '.join(self.networks)}).")

    def score(self, features: Features) -> NodeScore:
        """Classify one node from `features`, keyed by phase and then by feature name.

        Raises `InputError` if the phases do not match or a required feature is missing.
        """
        phases = {
            phase: PhaseColumns(tuple(values), np.array([[*values.values()]]))
            for phase, values in features.items()
        }
        return self.score_columns(phases)[0]

    def score_columns(self, phases: Mapping[str, PhaseColumns]) -> list[NodeScore]:
        """Classify every row of `phases` at once. Raises `InputError` as `score` does."""
        combination = self.get_combination(phases)
        outputs, outlier_fractions = {}, []
        for phase, columns in phases.items():
            network = self.networks[phase]
            values = columns.values[:, _find_feature_indices(network.features, columns.names)]
            outputs[phase] = network.compute_logits(values)
            is_outlier = np.abs(values - network.mean) > MAX_Z_SCORE * network.scale
            outlier_fractions.append(is_outlier.mean(axis=1))
        probabilities = combination.compute_probability(outputs).tolist()
        unusual = (np.max(outlier_fractions, axis=0) > MAX_OUTLIER_FRACTION).tolist()
        return [
            NodeScore(probability, probability >= combination.threshold, combination, is_unusual)
            for probability, is_unusual in zip(probabilities, unusual, strict=True)
        ]

    def write_bundle(self, directory: Path) -> None:
        """Write the manifest and the weights into the existing `directory`."""
        arrays: dict[str, Any] = {}
        for phase, network in self.networks.items():
            arrays |= {f"{phase}.mean": network.mean, f"{phase}.scale": network.scale}
            for number, (weights, biases) in enumerate(network.layers):
                arrays |= {f"{phase}.weights{number}": weights, f"{phase}.biases{number}": biases}
        payload = encode_arrays(arrays)
        manifest = _encode_manifest(self.manifest, hashlib.sha256(payload).hexdigest())
        CLASSIFIER_BUNDLE.write_bundle(directory, manifest, payload)


def load_classifier(path: Path | str) -> Classifier:
    """Load the classifier bundle at `path`. Raises `InputError` if it is missing or invalid."""
    stored = CLASSIFIER_BUNDLE.read_bundle(path)
    with attribute_errors_to(stored.directory, CLASSIFIER_BUNDLE.manifest_format.advice):
        manifest = _decode_manifest(stored.manifest)
        arrays = CLASSIFIER_BUNDLE.decode_arrays(stored.payload)
        try:
            networks = {
                p: _decode_network(arrays, p, names) for p, names in manifest.features.items()
            }
            outputs = {
                phase: network.compute_logits(network.mean) for phase, network in networks.items()
            }
            if not all(
                np.isfinite(each.compute_probability(outputs)) for each in manifest.combinations
            ):
                raise ValueError("The output is not finite.")
        except (ValueError, LookupError) as error:
            cause = f"The arrays in {WEIGHTS_FILE} do not match the features in the manifest."
            raise InputError(cause) from error
    return Classifier(manifest, networks)


def _encode_manifest(manifest: Manifest, weights_sha256: str) -> ClassifierManifest:
    settings = manifest.settings
    combinations = (
        StoredCombination(
            weights=each.weights,
            intercept=each.intercept,
            threshold=each.threshold,
            held_out=StoredPerformance.from_value(each.held_out) if each.held_out else None,
        )
        for each in manifest.combinations
    )
    return ClassifierManifest(
        name=manifest.name,
        description=manifest.description,
        neck=manifest.neck,
        settings=StoredFeatureSettings.from_value(settings) if settings else None,
        combinations=tuple(combinations),
        features=manifest.features,
        weights_sha256=weights_sha256,
    )


def _decode_manifest(stored: ClassifierManifest) -> Manifest:
    combinations = (
        Combination(
            weights=each.weights,
            intercept=each.intercept,
            threshold=each.threshold,
            held_out=each.held_out.to_value() if each.held_out else None,
        )
        for each in stored.combinations
    )
    return Manifest(
        name=stored.name,
        description=stored.description,
        neck=stored.neck,
        settings=stored.settings.to_value() if stored.settings else None,
        combinations=tuple(combinations),
        features=stored.features,
    )


def _decode_network(
    stored: Mapping[str, Floats], phase: str, names: tuple[str, ...]
) -> PhaseNetwork:
    mean, scale = (stored[f"{phase}.{name}"].reshape(len(names)) for name in ("mean", "scale"))
    layers = (
        (stored[f"{phase}.weights{n}"], stored[f"{phase}.biases{n}"]) for n in range(LAYER_COUNT)
    )
    return PhaseNetwork(names, mean, scale, tuple(layers))


def _find_feature_indices(names: tuple[str, ...], given: tuple[str, ...]) -> list[int]:
    """Return the index in `given` of each of `names`, ignoring case and punctuation.

    R and spreadsheets alter both. Raises `InputError` if a feature is missing.
    """
    indices = {name: index for index, name in enumerate(given)}
    if not indices.keys() >= set(names):
        indices = {normalise_name(name): index for name, index in indices.items()}
        if missing := [name for name in names if normalise_name(name) not in indices]:
            raise InputError(f"{len(missing)} needed features are missing, such as {missing[0]}.")
        names = tuple(map(normalise_name, names))
    return [indices[name] for name in names]
