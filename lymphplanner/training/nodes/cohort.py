"""Labelled nodes, and their splits by patient and by centre."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from lymphplanner.errors import InputError
from lymphplanner.nodes.evaluation import Booleans, Floats, Indices
from lymphplanner.nodes.feature_table import FeatureTable, NodeMetadata
from lymphplanner.storage.tables import normalise_id, normalise_name, unify_spellings

MIN_PATIENTS_PER_CLASS = 10
"""Minimum number of patients per class (metastatic, benign) in the development centres."""
DEVELOPMENT_FRACTION = 0.6
_MIN_DISTINCT_VALUES = 10
"""Rows with fewer distinct feature values may be identical by chance."""


@dataclass(frozen=True, eq=False)
class NodeCohort:
    """Labelled nodes as read by the primary reader, with one array element per node."""

    details: tuple[NodeMetadata, ...]
    label: Booleans
    patient: Indices
    """Patient index, by ID only, so that an ID seen at two centres stays in one fold."""
    centre: tuple[str, ...]
    region: tuple[str, ...]
    names: Mapping[str, tuple[str, ...]]
    values: Mapping[str, Floats]
    """Feature matrix of each phase, indexed `[node, feature]`."""
    second_reader_values: Mapping[str, Floats]
    """The second reader's `values`; NaN for nodes without a second reading."""

    @staticmethod
    def from_table(table: FeatureTable) -> NodeCohort:
        """Build the cohort from `table`. Raise `InputError` for missing labels, patients or
        centres.
        """
        for column in ("label", "patient"):
            if all(getattr(node, column) in ("", None) for node in table.nodes):
                raise InputError(f"Training needs a column {column!r}.")
        primary_rows, secondary_rows = _pair_readings(table.nodes)
        details = tuple(table.nodes[row] for row in primary_rows)
        for node in details:
            if node.label is None or not node.patient:
                raise InputError(f"Row {node.row} has no {'label' if node.patient else 'patient'}.")
        label = np.array([node.label for node in details])
        if label.all() or not label.any():
            kind = "metastatic" if label.all() else "benign"
            raise InputError(f"All nodes are of one class ({kind}), and training needs both.")
        centre = unify_spellings(node.centre for node in details)
        if "" in centre and any(centre):
            raise InputError(f"Row {details[centre.index('')].row} has no centre.")
        _reject_copied_rows(table, primary_rows)
        is_single_reading = (np.array(secondary_rows) < 0)[:, None]
        return NodeCohort(
            details,
            label,
            np.unique([normalise_id(node.patient) for node in details], return_inverse=True)[1],
            centre,
            unify_spellings(node.region for node in details),
            {phase: columns.names for phase, columns in table.phases.items()},
            {phase: columns.values[primary_rows] for phase, columns in table.phases.items()},
            {
                p: np.where(is_single_reading, np.nan, c.values[secondary_rows])
                for p, c in table.phases.items()
            },
        )

    def select_external_nodes(self, centres: Collection[str] = ()) -> Booleans:
        """Return a boolean mask of the nodes from `centres`, which form the external test set.

        By default, these are all centres but the largest, less those that the development set
        needs.
        Raise `InputError` for an unknown centre or too few development patients.
        """
        sizes = Counter(self.centre)
        known = {normalise_name(name): name for name in sizes if name}
        if unknown := [name for name in centres if normalise_name(name) not in known]:
            advice = f"The table has: {', '.join(known.values()) or 'no centres'}."
            raise InputError(f"There is no centre {unknown[0]!r}.", advice=advice)
        held_out = [known[normalise_name(name)] for name in centres]
        if not centres:
            held_out = [name for name, _ in sizes.most_common()][1:]
            while held_out and not self._is_sufficient(
                ~np.isin(self.centre, held_out), len(held_out) == 1
            ):
                held_out.pop(0)
        external = np.isin(self.centre, held_out)
        if (minority_count := self._count_minority_patients(~external)) < MIN_PATIENTS_PER_CLASS:
            raise InputError(
                f"Training needs {MIN_PATIENTS_PER_CLASS} patients with metastatic nodes and as "
                f"many with benign ones, and one class has only {minority_count}."
            )
        return external

    def assign_folds(self, selected: Booleans, fold_count: int, seed: int) -> Indices:
        """Assign the patients of the `selected` nodes to `fold_count` class-stratified folds.

        Return each node's fold index, or -1 if it is not selected.
        """
        patients, patient_indices = np.unique(self.patient[selected], return_inverse=True)
        positive_fraction = np.bincount(patient_indices, self.label[selected]) / np.bincount(
            patient_indices
        )
        shuffled = np.random.default_rng(seed).permutation(len(patients))
        fold = np.empty(len(patients), np.intp)
        fold[np.lexsort((shuffled, np.sign(positive_fraction) + (positive_fraction == 1)))] = (
            np.arange(len(fold)) % fold_count
        )
        result = np.full(len(selected), -1)
        result[selected] = fold[patient_indices]
        return result

    def _is_sufficient(self, selected: Booleans, last_centre: bool) -> bool:
        large = last_centre or bool(selected.mean() >= DEVELOPMENT_FRACTION)
        return large and self._count_minority_patients(selected) >= MIN_PATIENTS_PER_CLASS

    def _count_minority_patients(self, selected: Booleans) -> int:
        return min(
            len(set(self.patient[selected & class_mask]))
            for class_mask in (self.label, ~self.label)
        )


def _reject_copied_rows(table: FeatureTable, rows: list[int]) -> None:
    """Raise `InputError` if `rows` of two patients are identical, since folds would share them."""
    values = np.hstack([columns.values for columns in table.phases.values()])
    first_rows: dict[bytes, int] = {}
    for row in rows:
        first = first_rows.setdefault(values[row].tobytes(), row)
        patients = {normalise_id(table.nodes[each].patient) for each in (first, row)}
        if len(patients) > 1 and len(set(values[row].tolist())) >= _MIN_DISTINCT_VALUES:
            cause = (
                f"Rows {table.nodes[first].row} and {table.nodes[row].row} have the same features."
            )
            raise InputError(cause, advice="List each node once.")


def _make_patient_key(node: NodeMetadata) -> str:
    return f"{normalise_name(node.centre)}\n{normalise_id(node.patient)}"


def _pair_readings(nodes: tuple[NodeMetadata, ...]) -> tuple[list[int], list[int]]:
    """Return each node's row index for the primary reader, and for a second reader or -1."""
    [(primary_reader, _)] = Counter(normalise_name(node.reader) for node in nodes).most_common(1)
    rows: dict[tuple[str, str | int], list[int]] = {}
    for row in sorted(
        range(len(nodes)), key=lambda row: normalise_name(nodes[row].reader) != primary_reader
    ):
        node = nodes[row]
        if not node.node and normalise_name(node.reader) != primary_reader:
            raise InputError(f"Row {node.row} is a second reading, so it must name its node.")
        node_rows = rows.setdefault((_make_patient_key(node), node.node.casefold() or row), [])
        for earlier in (nodes[other] for other in node_rows):
            cause = f"Rows {earlier.row} and {node.row} are the same node"
            if normalise_name(earlier.reader) == normalise_name(node.reader):
                raise InputError(f"{cause}.", advice="Mark a second reading in a column 'reader'.")
            if node.label not in (None, earlier.label):
                raise InputError(f"{cause}, with different labels.")
        node_rows.append(row)
    return [node_rows[0] for node_rows in rows.values()], [
        [*node_rows, -1][1] for node_rows in rows.values()
    ]
