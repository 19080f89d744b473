"""The result of training a node classifier: the model and its held-out predictions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from lymphplanner.nodes.classifier import Classifier
from lymphplanner.nodes.evaluation import Booleans, IntervalEstimate, Predictions
from lymphplanner.nodes.feature_table import SINGLE, NodeMetadata

NETWORK, SIZE_ONLY = "network", "size only"
CROSS_VALIDATED, EXTERNAL = "cross-validated", "external"


@dataclass(frozen=True)
class FeatureCounts:
    total: int
    read_twice: int
    """The number of nodes used for the ICC filter, or 0 if it was not applied."""
    stable: int
    selected: int


@dataclass(frozen=True, eq=False)
class EvaluatedModel:
    method: str
    phases: tuple[str, ...]
    predictions: Predictions
    """Each node is predicted by a fit that excludes its patient."""

    def __str__(self) -> str:
        one_of_two = len(self.phases) == 1 and self.phases != (SINGLE,)
        return f"{self.method}, {self.phases[0]}" if one_of_two else self.method


@dataclass(frozen=True, eq=False)
class TrainingResult:
    classifier: Classifier
    models: tuple[EvaluatedModel, ...]
    """Index 0 is the saved classifier: the neural network on all phases."""
    nodes: tuple[NodeMetadata, ...]
    region: tuple[str, ...]
    external: Booleans
    counts: Mapping[str, FeatureCounts]
    notes: tuple[str, ...]

    @property
    def test_sets(self) -> dict[str, Booleans]:
        sets = {CROSS_VALIDATED: ~self.external, EXTERNAL: self.external}
        return {name: node_mask for name, node_mask in sets.items() if node_mask.any()}

    def group_by_region(self) -> Iterator[tuple[str, Predictions]]:
        """Yield each region's name and classifier predictions, pooled over both test sets."""
        for region in sorted(set(self.region) - {""}):
            yield region, self.models[0].predictions.select_nodes(np.array(self.region) == region)

    def compute_auc_gain_over_size(self) -> IntervalEstimate | None:
        """Return the pooled AUC difference from the size-only baseline, or None if it is absent."""
        size = next((model for model in self.models if model.method == SIZE_ONLY), None)
        return self.models[0].predictions.compute_auc_difference(size.predictions) if size else None
