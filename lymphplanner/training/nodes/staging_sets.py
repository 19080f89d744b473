"""Refit the staging parameters in resources/staging/ from the public data.

python -m lymphplanner.training.nodes.staging_sets DATA resources/staging
"""

import csv
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import brentq

from lymphplanner.nodes.staging.cohort import UNKNOWN_T, Dissections
from lymphplanner.nodes.staging.fitting import fit_beta_binomial, fit_staging_model
from lymphplanner.nodes.staging.model import BetaBinomial, Stage, StagingModel
from lymphplanner.nodes.staging.parameter_sets import (
    NECK_LEVELS,
    LevelSpread,
    NeckLevels,
    write_neck_levels,
    write_staging_model,
)
from lymphplanner.nodes.staging.yield_check import check_yield
from lymphplanner.storage.atomic import write_directory_atomically
from lymphplanner.storage.tables import parse_number, read_table

_TCGA = "The TCGA Research Network (cancer.gov/tcga)"
_LYDATA = (
    "lyDATA (R. Ludwig, doi:10.5281/zenodo.5833835): the Lyon and Bern cohorts of Bauwens, "
    "Barbatei, Werlen and their colleagues (doi:10.1016/j.dib.2023.110020)"
)
_SHARE_ALIKE = "CC BY-SA 4.0"
_COUNTED_COHORTS = ("2021-clb-oropharynx", "2023-clb-multisite", "2023-isb-multisite")
_LEVEL_PARTS = {"I": ("Ia", "Ib"), "II": ("IIa", "IIb"), "III": (), "IV": (), "V": ("Va", "Vb")}

_CORPUS = BetaBinomial(1.4131, 5.0827, (1.2823, 1.5617), (4.4931, 5.7645))
_CORPUS_STAGES = {"T1": (0.0423, 10), "T2": (0.1450, 11), "T3": (0.2986, 10), "T4": (0.4314, 8)}
"""Published values by stage: occult risk after one negative node, and median node count."""


def build_corpus_model() -> StagingModel:
    """Build the published corpus model. Each stage's prevalence is solved from its one-node
    risk.
    """
    stages = []
    for name, (risk, median) in _CORPUS_STAGES.items():
        odds = risk / (1 - risk) / _CORPUS.compute_miss_probability(1)
        stages.append(Stage(name, odds / (1 + odds), median_examined=median))
    description = "Uterine corpus: the published parameters, from 22,372 patients in SEER."
    credit = "Zhao, Ma, Huang, Zhang, Cao and Wang's nodal staging score for corpus carcinoma"
    return StagingModel("corpus", description, _CORPUS, tuple(stages), credit=credit)


def fit_cervix_model(data: Path) -> StagingModel:
    model = fit_staging_model(read_cohort_counts(data, "TCGA-CESC"), "cervix")
    return replace(model, description=f"Uterine cervix. {model.description}", credit=_TCGA)


def fit_neck_levels(data: Path) -> NeckLevels:
    levels = {}
    for level in _LEVEL_PARTS:
        examined, positive = np.array(list(read_level_counts(data, level))).T
        spread, _ = fit_beta_binomial(examined, positive)
        spread = _limit_beta(spread, Dissections(examined, positive, np.zeros_like(examined)))
        levels[level] = LevelSpread(spread, int((positive > 0).sum()), float(np.median(examined)))
    description = (
        "A zero-truncated fit to the involved levels of both sides of the neck, limited to the "
        "miss rate that the observed node-positive rate by yield allows."
    )
    return NeckLevels(description, _LYDATA, _SHARE_ALIKE, levels)


def _limit_beta(spread: BetaBinomial, cohort: Dissections) -> BetaBinomial:
    """Lower the beta of `spread`, if necessary, until `check_yield` on `cohort` gives p = 0.05."""

    def compute_margin(beta: float) -> float:
        return (check_yield(BetaBinomial(spread.alpha, beta), cohort).p_value or 0) - 0.05

    if compute_margin(spread.beta) >= 0:
        return spread
    return BetaBinomial(spread.alpha, float(brentq(compute_margin, 0.1, spread.beta)))


def read_level_counts(data: Path, level: str) -> Iterator[tuple[int, int]]:
    """Yield (examined, positive) node counts of each separately counted dissection of `level`."""
    for cohort in _COUNTED_COHORTS:
        rows = read_table(data / "lydata" / f"{cohort}.csv").sheets[0]
        names = list(zip(*(row.cells for row in rows[:3]), strict=True))
        for row in rows[3:]:
            for side in ("ipsi", "contra"):
                cells = {(n[0], n[2]): row.get_cell(i) for i, n in enumerate(names) if n[1] == side}
                if counts := _parse_level_counts(cells, level):
                    yield counts


def _parse_level_counts(cells: dict[tuple[str, str], str], level: str) -> tuple[int, int] | None:
    def parse_counts(name: str) -> tuple[int, int] | None:
        blocks = ("total_dissected", "positive_dissected")
        examined, positive = (parse_number(cells.get((block, name), "")) for block in blocks)
        counted = examined and positive is not None and positive <= examined
        return (int(examined or 0), int(positive or 0)) if counted else None

    parts = _LEVEL_PARTS[level]
    if any(cells.get(("enbloc_dissected", name)) for name in (level, *parts) if name != "Ia"):
        return None
    # A count for Ia without Ib is not a count for level I.
    part_counts = [parse_counts(part) for part in parts]
    summed = (
        np.sum([part for part in part_counts if part], axis=0)
        if part_counts and part_counts[-1]
        else None
    )
    return parse_counts(level) or (None if summed is None else (int(summed[0]), int(summed[1])))


def read_cohort_counts(data: Path, *cohorts: str) -> Dissections:
    """Read the patients of `cohorts` who had no neoadjuvant treatment from `data`."""
    rows = []
    for name in ("lydata.csv", "tcga.csv"):
        with (data / "node-counts" / name).open(encoding="utf-8", newline="") as stream:
            rows += [
                (row["examined"], row["positive"], row["t_stage"] or UNKNOWN_T)
                for row in csv.DictReader(stream)
                if row["cohort"] in cohorts and row.get("neoadjuvant") != "1"
            ]
    examined, positive, t_category = np.array(rows, float).astype(np.intp).T
    return Dissections(examined, positive, t_category)


def refit_staging_models(data: Path, output_directory: Path) -> None:
    """Fit all bundled staging models from the datasets in `data`, and write `output_directory`."""
    with write_directory_atomically(output_directory) as stage:
        for model in (build_corpus_model(), fit_cervix_model(data)):
            write_staging_model(stage / f"{model.name}.json", model)
        write_neck_levels(stage / NECK_LEVELS, fit_neck_levels(data))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    refit_staging_models(Path(sys.argv[1]), Path(sys.argv[2]))
