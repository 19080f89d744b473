"""A risk model and its bundle: a directory with `manifest.json` and `samples.npz`."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from lymphplanner.anatomy.tumour import Laterality, Site, Tumour
from lymphplanner.errors import InputError
from lymphplanner.locations import get_resource_path
from lymphplanner.risk.accuracy import ImagingAccuracy
from lymphplanner.risk.assessment import Assessment
from lymphplanner.risk.bundle_schema import (
    RISK_BUNDLE,
    RiskManifest,
    StoredCalibration,
    StoredSpreadModel,
)
from lymphplanner.risk.calibration import Calibration
from lymphplanner.risk.findings import Findings
from lymphplanner.risk.posterior_samples import PosteriorSamples
from lymphplanner.risk.spread import LEVELS, T_CATEGORY_COUNT
from lymphplanner.risk.sublevels import FEATURES, PATTERNS, SPLIT_LEVELS, SublevelModel
from lymphplanner.storage.bundles import StoredBundle, encode_arrays
from lymphplanner.storage.documents import attribute_errors_to

MAX_SAMPLES = 2000
_LOGIT_ARRAYS = ("sublevels", "log_odds_ratios")
"""The arrays on the logit scale. All others hold probabilities."""
_MAX_LOGIT = 50


@dataclass(frozen=True, eq=False)
class RiskModel:
    name: str
    description: str
    """The model's structure and training data, displayed in the window and the report."""
    fitted: PosteriorSamples
    patients: Mapping[str, int]
    """The number of training patients, keyed by subsite code."""
    validated_levels: tuple[str, ...] = ()
    calibration: Calibration | None = None
    licence: str = ""
    credit: str = ""
    record: Mapping[str, Any] = field(default_factory=dict)
    """Provenance: cohort files, sampling settings and convergence diagnostics."""
    sha256: str = ""
    """The manifest's hash, which covers the samples' hash; empty unless loaded from a bundle."""

    def covers_site(self, site: Site) -> bool:
        return site.subsite in self.patients

    def assess(
        self, tumour: Tumour, findings: Findings, *, n_category: int | None = None
    ) -> Assessment | None:
        """Return the risks of `tumour` given `findings`, or None if the model does not cover it.

        `n_category` is 0-3, or None if unknown. Raises `InputError` if it is out of range, or if
        `findings` are contradictory.
        """
        if n_category not in (None, *range(4)):
            raise InputError(f"n_category must be 0 to 3 or None; got {n_category!r}.")
        central = tumour.laterality is Laterality.CENTRAL
        if not self.covers_site(tumour.site) or (central and self.fitted.model.side_count == 1):
            return None
        return Assessment(
            tumour,
            findings,
            fitted=self.fitted,
            patients=self.patients[tumour.site.subsite],
            validated=self.validated_levels,
            n_category=n_category,
        )

    def with_literature_accuracy(self) -> RiskModel:
        """Return a copy that uses the published imaging accuracy and has no calibration."""
        return replace(
            self,
            name=f"{self.name}, literature accuracy",
            description=f"{self.description} Here, imaging has its published accuracy instead.",
            fitted=replace(self.fitted, accuracy=None, log_odds_ratios={}),
            validated_levels=(),
            calibration=None,
        )


def write_risk_model(directory: Path, model: RiskModel) -> None:
    """Write the manifest and the samples of `model` into the existing `directory`."""
    fitted = model.fitted
    arrays: dict[str, Any] = {
        "parameters": fitted.parameters,
        "weights": np.array([fitted.weights[subsite] for subsite in model.patients]),
    }
    if fitted.accuracy is not None:
        arrays["accuracy"] = fitted.accuracy.to_array()
    optional_arrays = {
        "sublevels": list(fitted.sublevels.coefficients.values()),
        "log_odds_ratios": list(fitted.log_odds_ratios.values()),
        "crossing": [fitted.crossing[code] for code in model.patients if fitted.crossing],
    }
    arrays |= {name: np.array(rows) for name, rows in optional_arrays.items() if rows}
    samples, calibration = encode_arrays(arrays), model.calibration
    manifest = RiskManifest(
        name=model.name,
        description=model.description,
        licence=model.licence,
        credit=model.credit,
        model=StoredSpreadModel.from_value(fitted.model),
        parameters=fitted.model.parameter_names,
        components=fitted.components,
        subsites=tuple(model.patients.items()),
        split_levels=tuple(fitted.sublevels.coefficients),
        covariates=tuple(fitted.log_odds_ratios),
        validated_levels=model.validated_levels,
        samples_sha256=hashlib.sha256(samples).hexdigest(),
        calibration=StoredCalibration.from_value(calibration) if calibration else None,
        record=dict(model.record),
    )
    RISK_BUNDLE.write_bundle(directory, manifest, samples)


def load_risk_model(path: Path | str | None = None) -> RiskModel:
    """Load the bundle at `path`, by default the bundled model. Raises `InputError` if invalid."""
    stored = RISK_BUNDLE.read_bundle(get_resource_path("models", "risk") if path is None else path)
    with attribute_errors_to(stored.directory, RISK_BUNDLE.manifest_format.advice):
        try:
            return _decode_bundle(stored)
        except (ValueError, LookupError, TypeError) as error:
            raise InputError("This risk model is damaged: an array is invalid.") from error


def _is_in_range(name: str, array: np.ndarray) -> bool:
    low, high = (-_MAX_LOGIT, _MAX_LOGIT) if name in _LOGIT_ARRAYS else (0, 1)
    return bool(((array >= low) & (array <= high)).all())


def _decode_bundle(stored: StoredBundle[RiskManifest]) -> RiskModel:
    manifest = stored.manifest
    model, components = manifest.model.to_value(), manifest.components
    patients = dict(manifest.subsites)
    arrays = {
        name: np.ascontiguousarray(array, dtype=float)
        for name, array in RISK_BUNDLE.decode_arrays(stored.payload).items()
    }
    sample_count = arrays["parameters"].shape[-1]
    if "accuracy" in arrays and len(arrays["accuracy"]) == len(fields(ImagingAccuracy)) - 1:
        # Version 1 has no `own_call` rate.
        arrays["accuracy"] = np.concatenate([arrays["accuracy"], 0 * arrays["accuracy"][:1]])
    shapes = {
        "sublevels": (len(manifest.split_levels), len(FEATURES), len(PATTERNS), sample_count),
        "log_odds_ratios": (len(manifest.covariates), model.side_count, sample_count),
        "crossing": (len(patients), T_CATEGORY_COUNT, sample_count),
        "parameters": (len(components), len(model.parameter_names), sample_count),
        "weights": (len(patients), len(components), sample_count),
        "accuracy": (
            len(fields(ImagingAccuracy)),
            model.side_count,
            len(model.graph.levels),
            sample_count,
        ),
    }
    if not (
        1 <= sample_count <= MAX_SAMPLES
        and set(model.graph.levels) <= set(LEVELS)
        and manifest.parameters == model.parameter_names
        and set(manifest.split_levels) <= set(SPLIT_LEVELS) & set(model.graph.levels)
        and all(a.shape == shapes[n] and _is_in_range(n, a) for n, a in arrays.items())
        and np.allclose(arrays["weights"].sum(axis=1), 1)
    ):
        raise InputError("The samples do not fit the model that the manifest describes.")
    weights = dict(zip(patients, arrays["weights"], strict=True))
    accuracy = ImagingAccuracy(*arrays["accuracy"]) if "accuracy" in arrays else None
    fitted = PosteriorSamples(
        model,
        components,
        arrays["parameters"],
        weights,
        accuracy,
        dict(zip(manifest.covariates, arrays.get("log_odds_ratios", ()), strict=True)),
        SublevelModel(dict(zip(manifest.split_levels, arrays.get("sublevels", ()), strict=True))),
        dict(zip(patients, arrays.get("crossing", ()), strict=False)),
    )
    return RiskModel(
        name=manifest.name,
        description=manifest.description,
        fitted=fitted,
        patients=patients,
        validated_levels=manifest.validated_levels,
        calibration=manifest.calibration.to_value() if manifest.calibration else None,
        licence=manifest.licence,
        credit=manifest.credit,
        record=manifest.record,
        sha256=stored.manifest_sha256,
    )
