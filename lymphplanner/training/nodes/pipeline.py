"""Train a node classifier, and evaluate it and the baseline methods on held-out nodes."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from lymphplanner.nodes.classifier import Classifier, Manifest
from lymphplanner.nodes.evaluation import Booleans, Predictions
from lymphplanner.nodes.feature_table import FeatureTable
from lymphplanner.nodes.training_result import NETWORK, EvaluatedModel, TrainingResult
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.training.nodes.cohort import NodeCohort
from lymphplanner.training.nodes.methods import MIN_SECOND_READINGS, FittedModels, fit_models

FOLD_COUNT = 5


def train_classifier(
    table: FeatureTable,
    *,
    name: str = "node classifier",
    neck: bool = False,
    external_centres: Collection[str] = (),
    seed: int = 0,
    progress: Progress = ignore_progress,
) -> TrainingResult:
    """Cross-validate the pipeline on `table` in five patient-level folds, then fit the final model.

    The final model is tested on `external_centres`, by default all but the largest centres. `name`
    and `neck` (whether the nodes are cervical) go into the manifest. `seed` fixes folds and
    weights.
    Raise `InputError` if labels or patients are missing, or a class has too few patients.
    """
    cohort = NodeCohort.from_table(table)
    external = cohort.select_external_nodes(external_centres)
    fold = cohort.assign_folds(~external, FOLD_COUNT, seed)
    runs = []
    for fold_index in range(FOLD_COUNT + 1):
        step = (
            f"Cross-validating: {fold_index + 1} of {FOLD_COUNT}"
            if fold_index < FOLD_COUNT
            else "Training"
        )
        progress(fold_index / (FOLD_COUNT + 1), step)
        fit = fit_models(cohort, ~external & (fold != fold_index), seed)
        runs.append((fit, fold == fold_index if fold_index < FOLD_COUNT else external))

    final, models = runs[-1][0], []
    for key in final.combinations:
        probability, positive = np.zeros(len(fold)), np.zeros(len(fold), bool)
        for fit, tested in runs:
            probability[tested] = fit.probabilities[key][tested]
            positive[tested] = probability[tested] >= fit.combinations[key].threshold
        models.append(
            EvaluatedModel(*key, Predictions(cohort.label, probability, positive, cohort.patient))
        )
    combinations = tuple(
        replace(final.combinations[NETWORK, m.phases], held_out=m.predictions.compute_performance())
        for m in models
        if m.method == NETWORK
    )
    features = {phase: network.features for phase, network in final.networks.items()}
    patients = set(zip(np.array(cohort.centre)[~external], cohort.patient[~external], strict=True))
    description = (
        f"Trained on {(~external).sum()} nodes ({cohort.label[~external].sum()} metastatic) of "
        f"{len(patients)} patients."
    )
    manifest = Manifest(name, description, neck, table.settings, combinations, features)
    return TrainingResult(
        Classifier(manifest, final.networks),
        tuple(models),
        cohort.details,
        cohort.region,
        external,
        final.counts,
        (*table.notes, *_generate_notes(cohort, external, final, table)),
    )


def _generate_notes(
    cohort: NodeCohort, external: Booleans, fit: FittedModels, table: FeatureTable
) -> Iterator[str]:
    if external.any():
        centres = np.unique(np.array(cohort.centre)[external])
        yield f"External centres: {', '.join(centres)}."
        if shared := len(np.intersect1d(cohort.patient[external], cohort.patient[~external])):
            yield (
                f"{shared} patient IDs occur both in these and in the other centres. They are "
                "taken for different people; if they are not, the external figures are too high."
            )
    else:
        yield "No centre is set aside, so there is no external test."
    if not any(counts.read_twice for counts in fit.counts.values()):
        yield f"No ICC filter: it takes {MIN_SECOND_READINGS} nodes with a second reading."
    if table.settings is None:
        yield "The features were made by other software: the classifier scores tables, not images."
