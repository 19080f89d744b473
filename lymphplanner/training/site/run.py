"""A resumable training run, from a dataset to an evaluated bundle."""

import hashlib
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from lymphplanner.commissioning.contour_sources import TRAINED_ON_NOTE, ModelSource
from lymphplanner.commissioning.evaluation import Evaluation, evaluate_dataset
from lymphplanner.commissioning.results import (
    MAPPING_FILE,
    RESULT_FILES,
    format_count,
    format_headline,
    write_results,
)
from lymphplanner.datasets.dataset import Dataset
from lymphplanner.datasets.mapping import write_mapping
from lymphplanner.datasets.reading import read_contours, read_ct
from lymphplanner.datasets.scans import Scan
from lymphplanner.datasets.training_fingerprints import (
    read_training_fingerprints,
    write_training_fingerprints,
)
from lymphplanner.errors import InputError, OutputError
from lymphplanner.memory import OutOfMemoryError, is_out_of_memory
from lymphplanner.progress import report_step_changes
from lymphplanner.segmentation.bundle import (
    TORCH_WEIGHTS_FILE,
    WEIGHTS_FILE,
    Bundle,
    load_bundle,
    load_bundle_or_builtin,
)
from lymphplanner.segmentation.library import check_destination
from lymphplanner.segmentation.pipeline import segment
from lymphplanner.storage.atomic import (
    validate_output_paths,
    write_directory_atomically,
    write_file_atomically,
)
from lymphplanner.storage.tables import write_csv
from lymphplanner.training.classes import CLASS_NAMES
from lymphplanner.training.export import export_bundle
from lymphplanner.training.labelled_scan import ScanFile
from lymphplanner.training.level_volumes import compute_typical_volumes
from lymphplanner.training.monai_networks import MonaiNetwork
from lymphplanner.training.site import options as defaults
from lymphplanner.training.site.curves import (
    PLOT_FILE,
    TABLE_FILE,
    CurvePoint,
    LearningCurves,
    ValidationPatches,
)
from lymphplanner.training.site.labels import find_contoured_classes, make_labelled_scan
from lymphplanner.training.site.monitoring import TrainingMonitor
from lymphplanner.training.site.options import Architecture, Options
from lymphplanner.training.site.split import Split, split_by_patient
from lymphplanner.training.tensor_images import DEVICE
from lymphplanner.training.trainer import SegmentationModel, TrainingConfiguration, train_model
from lymphplanner.training.unet import UNet
from lymphplanner.training.weights import load_unet

WORK_DIRECTORY, SPLIT_FILE = "unfinished-run", "split.csv"
_EVALUATION_DIRECTORIES = "evaluation", "evaluation-before"
_SCORE_FILES = [f"{parent}/{name}" for parent in _EVALUATION_DIRECTORIES for name in RESULT_FILES]
_RUN_FORMAT, _MAX_MONITORED_SCANS = 2, 6


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """The new bundle and its scores on the held-out and test patients; None without any."""

    bundle: Bundle
    evaluation: Evaluation | None
    baseline: Evaluation | None
    """The scores of the guide: the model that the run started from."""


def train_dataset(
    dataset: Dataset,
    folder: Path,
    options: Options,
    *,
    overwrite: bool = False,
    say: Callable[[str], None] = lambda _: None,
) -> TrainingResult:
    """Train on `dataset`, write the bundle into the directory `folder`, and evaluate it.

    `say` receives progress messages. The same call resumes an interrupted run. Raise `InputError`
    if no scan is usable, and `OutputError` if outputs exist and `overwrite` is false.
    """
    dataset.check_has_levels()
    check_destination(folder, overwrite=overwrite)
    return _TrainingRun(dataset, folder, options, say).run_to_completion(overwrite)


class _TrainingRun:
    def __init__(
        self,
        dataset: Dataset,
        output_directory: Path,
        options: Options,
        print_status: Callable[[str], None],
    ) -> None:
        self.dataset, self.options, self.print_status = dataset, options, print_status
        self.output_directory = output_directory
        self.work_directory = output_directory / WORK_DIRECTORY
        self.guide = load_bundle_or_builtin(options.start_from)
        self.model = _create_model(options, self.guide)
        self.configuration = _make_configuration(options, self.guide)
        self.split = split_by_patient(dataset.scans, options.held_out_share, options.seed)
        self.dataset_classes = find_contoured_classes(dataset.mapped_regions)
        self.exclusion_causes: dict[Scan, str] = {}

    def run_to_completion(self, overwrite: bool) -> TrainingResult:
        self._claim_work_directory(overwrite)
        training_files = self._prepare_scans(self.split.training, "training")
        if not training_files:
            shutil.rmtree(self.work_directory)
            if not any(self.output_directory.iterdir()):
                self.output_directory.rmdir()
            causes = [f"\n  {scan.name}: {cause}" for scan, cause in self.exclusion_causes.items()]
            raise InputError(f"No scan can be trained on.{''.join(causes[:10])}")
        held_out_files = self._prepare_scans(self.split.held_out[:_MAX_MONITORED_SCANS], "held-out")
        self._fit_model(list(training_files.values()), list(held_out_files.values()))
        bundle = self._export_model(training_files)
        evaluation, baseline = map(self._evaluate_bundle, (bundle, self.guide))
        cases = evaluation.cases if evaluation else ()
        if unseen_cases := [case for case in cases if TRAINED_ON_NOTE not in case.notes]:
            accuracy = f"On patients that it was not trained on: {format_headline(unseen_cases)}"
            manifest = bundle.manifest.model_copy(update={"accuracy": accuracy})
            bundle = replace(bundle, manifest=manifest)
        with write_directory_atomically(self.output_directory) as staging_directory:
            bundle.write_files(staging_directory)
            fingerprints = read_training_fingerprints(bundle.directory)
            write_training_fingerprints(staging_directory, fingerprints)
            write_mapping(staging_directory / MAPPING_FILE, self.dataset.name_mapping)
            split_rows = _make_split_rows(self.split, self.exclusion_causes)
            write_csv(staging_directory / SPLIT_FILE, split_rows)
            for name, result in zip(_EVALUATION_DIRECTORIES, (evaluation, baseline), strict=True):
                if result:
                    write_results(result, staging_directory / name)
            for name in (*_SCORE_FILES, TORCH_WEIGHTS_FILE):  # They belong to the replaced model.
                (self.output_directory / name).unlink(missing_ok=True)
        shutil.rmtree(self.work_directory, ignore_errors=True)
        return TrainingResult(load_bundle(self.output_directory), evaluation, baseline)

    def _claim_work_directory(self, overwrite: bool) -> None:
        """Resume from a checkpoint only if the scans, the mapping and the options are unchanged."""
        options = self.options
        scans = [(s.name, s.patient, s.is_test, s.cache_key) for s in self.dataset.scans]
        mapping = [(name, str(region)) for name, region in self.dataset.name_mapping.items()]
        choices = options.architecture.value, options.held_out_share, options.seed
        inputs = self.configuration, choices, self.guide.manifest.sha256, scans, mapping
        digest = hashlib.sha256(repr((_RUN_FORMAT, inputs)).encode()).hexdigest().encode()
        digest_path = self.work_directory / "run.txt"
        if digest_path.exists() and digest_path.read_bytes() == digest:
            self.print_status("Resuming the unfinished run.")
            return
        if self.work_directory.exists():
            if not overwrite:
                raise OutputError(
                    "This holds an unfinished run with other scans, names or options, or of "
                    "another release.",
                    path=self.output_directory,
                    advice="Repeat its command to resume it, or use --overwrite to discard it.",
                )
            shutil.rmtree(self.work_directory)
        names = MAPPING_FILE, SPLIT_FILE, TABLE_FILE, PLOT_FILE, WEIGHTS_FILE, TORCH_WEIGHTS_FILE
        paths = (self.output_directory / name for name in (*names, *_SCORE_FILES))
        validate_output_paths(*paths, overwrite=overwrite)
        with write_file_atomically(digest_path) as path:
            path.write_bytes(digest)

    def _prepare_scans(self, scans: Sequence[Scan], group: str) -> dict[Scan, ScanFile]:
        """Write the usable `scans` to files, weighted so that each patient is sampled equally."""
        paths = {}
        for number, scan in enumerate(scans, start=1):
            path = self.work_directory / f"{group}-{number}.npz"
            try:
                if not path.exists():
                    self.print_status(f"Preparing {group} scan {number} of {len(scans)}")
                    self._prepare_scan(scan, path)
                paths[scan] = path
            except InputError as error:
                self.exclusion_causes[scan] = f"{error.cause} {error.advice}".strip()
                self.print_status(f"Left out: {scan.name}: {error}")
        scan_counts = Counter(scan.patient for scan in paths)
        return {scan: ScanFile(path, 1 / scan_counts[scan.patient]) for scan, path in paths.items()}

    def _prepare_scan(self, scan: Scan, path: Path) -> None:
        ct = read_ct(scan)
        contours = read_contours(scan, ct, self.dataset.name_mapping)
        if not find_contoured_classes(region for region in contours.masks if region.levels):
            raise InputError("It holds no level that the model predicts.")
        if message := contours.laterality_error_message:
            raise InputError(message, advice="Check the names, or the orientation of the files.")
        for note in contours.notes:
            self.print_status(f"Check: {scan.name}: {note}")
        guide, spacing = segment(ct.volume, self.guide), self.configuration.spacing_xyz_mm
        labelled = make_labelled_scan(ct.volume, contours, guide, self.dataset_classes, spacing)
        labelled.write_file(path, ct.fingerprint)

    def _fit_model(
        self, training_files: Sequence[ScanFile], held_out_files: Sequence[ScanFile]
    ) -> None:
        model, configuration = self.model, self.configuration
        curves = LearningCurves(self.work_directory / "curves.json", self.output_directory)
        patches = ValidationPatches(held_out_files, configuration, self.dataset_classes)
        if self.options.is_fine_tuning and held_out_files and not curves.points:
            curves.add_point(CurvePoint(0, None, patches.compute_dice(model)))
        monitor = TrainingMonitor(
            model, configuration.step_count, patches, curves, self.print_status
        )
        device = "GPU" if DEVICE.type == "cuda" else "CPU"
        self.print_status(f"Training on the {device}. The same command resumes a stopped run.")
        checkpoint_path = self.work_directory / "checkpoint.pt"
        try:
            train_model(model, configuration, training_files, checkpoint_path, monitor.record_step)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            advice = "Run again with a smaller --patch or --batch, and --overwrite."
            raise OutOfMemoryError(f"The {device} ran out of memory.", advice=advice) from error

    def _export_model(self, training_files: dict[Scan, ScanFile]) -> Bundle:
        guide, bundle_directory = self.guide.manifest, self.work_directory / "bundle"
        patient_count = len({scan.patient for scan in training_files})
        source = self.dataset.root.resolve().name
        is_fine_tuning = self.options.is_fine_tuning
        origin = "It was fine-tuned from" if is_fine_tuning else "Missing and merged levels follow"
        export_bundle(
            self.model,
            bundle_directory,
            self.configuration.spacing_xyz_mm,
            guide.typical_cc | compute_typical_volumes(training_files.values()),
            name=self.options.name or self.output_directory.resolve().name,
            trained_on=f"{format_count(len(training_files), 'CT')} of "
            f"{format_count(patient_count, 'patient')} in {source}. {origin} "
            f"{guide.name} ({guide.sha256[:12]}), which was trained on: {guide.trained_on}",
            accuracy="Not measured: no patient that it was not trained on could be scored.",
            licence=f"The terms of {source} apply, and those of {guide.name}: {guide.licence}",
        )
        fingerprints = read_training_fingerprints(self.guide.directory)
        fingerprints |= {file.read_fingerprint() for file in training_files.values()}
        write_training_fingerprints(bundle_directory, fingerprints)
        return load_bundle(bundle_directory)

    def _evaluate_bundle(self, bundle: Bundle) -> Evaluation | None:
        held_out = (replace(s, cohort=f"{s.cohort}, held out") for s in self.split.held_out)
        scans = (*held_out, *self.split.test)
        if not scans:
            return None
        self.print_status(f"Measuring {bundle.manifest.name}")
        try:
            progress = report_step_changes(self.print_status)
            return evaluate_dataset(
                replace(self.dataset, scans=scans), ModelSource(bundle), progress
            )
        except InputError as error:
            self.print_status(f"Check: {error}")
            return None


def _create_model(options: Options, guide: Bundle) -> SegmentationModel:
    if options.is_fine_tuning:
        return load_unet(guide)
    torch.manual_seed(0)
    widths = defaults.ARCHITECTURE_DEFAULTS[options.architecture].widths
    if options.architecture is Architecture.UNET:
        return UNet(widths, len(CLASS_NAMES))
    return MonaiNetwork(options.architecture, widths, len(CLASS_NAMES), options.effective_patch_zyx)


def _make_configuration(options: Options, guide: Bundle) -> TrainingConfiguration:
    if options.is_fine_tuning:
        spacing_xyz_mm = guide.manifest.spacing_xyz_mm
        step_count = defaults.FINE_TUNING_STEP_COUNT
        learning_rate = defaults.FINE_TUNING_LEARNING_RATE
    else:
        spacing_xyz_mm = options.spacing_xyz_mm or defaults.DEFAULT_SPACING_XYZ_MM
        step_count = defaults.SCRATCH_STEP_COUNT
        learning_rate = defaults.ARCHITECTURE_DEFAULTS[options.architecture].learning_rate
    return TrainingConfiguration(
        spacing_xyz_mm=spacing_xyz_mm,
        patch_zyx=options.effective_patch_zyx,
        batch_size=options.batch,
        step_count=options.steps or step_count,
        learning_rate=learning_rate,
        mixup_alpha=defaults.MIXUP_ALPHA * options.mixup,
        freezes_batch_norm=options.is_fine_tuning,
    )


def _make_split_rows(split: Split, exclusion_causes: dict[Scan, str]) -> list[tuple[str, ...]]:
    groups = {"training": split.training, "held out": split.held_out, "test": split.test}
    rows = (
        (scan.name, scan.cohort, group, exclusion_causes.get(scan, ""))
        for group, scans in groups.items()
        for scan in scans
    )
    return [("case", "cohort", "group", "left out because"), *rows]
