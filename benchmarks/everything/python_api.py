"""Timings of the Python API. A step's imports are loaded before its timer starts."""

from pathlib import Path

from benchmarks.everything.inputs import NODE_LPS


def measure_ct(meter):
    from benchmarks.planning import generate_steps
    from lymphplanner.dicom.ct import open_ct
    from lymphplanner.dicom.discovery import find_series
    from lymphplanner.dicom.roi import Roi
    from lymphplanner.dicom.rtstruct_reader import read_rtstruct
    from lymphplanner.dicom.rtstruct_writer import write_rtstruct
    from lymphplanner.planning.case import Case

    with meter.measure_once("List the series"):
        find_series(Path("ct"))
    with meter.measure_once("Read the CT"):
        case = Case(open_ct("ct"))
    with meter.measure_once("Read 20 ROIs"):
        rois = read_rtstruct(Path("old.dcm"), case.ct).rois
    with meter.measure_once("Write 20 ROIs"):
        write_rtstruct("new.dcm", case.ct, [Roi(roi.name, roi.mask) for roi in rois])
    with meter.measure_once("Draw the levels"):
        case.segment()
    for feature, step, inputs in generate_steps(case, Path()):
        meter.measure_median(feature, step, inputs)


def measure_patient(meter):
    from benchmarks.targets import list_timing_rows
    from lymphplanner import (
        Case,
        Site,
        compute_dvh,
        load_image,
        open_ct,
        prepare_replan,
        read_rtdose,
        register_deformable,
        register_rigid,
        review_case,
    )
    from lymphplanner.planning.parotid_doses import estimate_parotid_doses
    from lymphplanner.segmentation.localisation import locate_neck
    from lymphplanner.workflows.structure_import import import_structure_set

    case = Case(open_ct("ct"))
    with meter.measure_once("Import 40 ROIs"):
        import_structure_set(case, Path("RS.dcm"), {}, lambda _: None)
    rois = list(case.structures.values())
    case.segment()
    with meter.measure_once("GTVs to a proposal"):
        case.proposal()
    with meter.measure_once("Confirm it, to all targets"):
        case.confirm_proposal(Site.parse("tonsil"), 2)
        assert case.targets
    with meter.measure_once("Estimate the parotid doses"):
        assert estimate_parotid_doses(case.snapshot(), case.selected)
    dose = read_rtdose(Path("RD.dcm"), case.ct)
    with meter.measure_once("DVHs of 40 ROIs"):
        assert [compute_dvh(dose.image, roi.mask) for roi in rois]
    with meter.measure_once("Review with a dose"):
        review_case(case, dose=dose)
    with meter.measure_once("Add a PET, in SUV"):
        name = case.images.add_image(load_image("pet"))
    with meter.measure_once("PET findings"):
        assert case.images.get_pet(name).analyse_uptake().hot_spots
    rescan = open_ct("rescan")
    for feature, register in (("Rigid", register_rigid), ("Deformable", register_deformable)):
        with meter.measure_once(f"{feature} registration"):
            register(case.volume, rescan.volume, locate_neck(case.volume))
    with meter.measure_once("Replan"):
        prepare_replan(case, rescan).accept_registration()
    del rescan
    for action, wall_ms, _, cpu_ms, _ in list_timing_rows(case):
        seconds = float(cpu_ms if meter.cpu else wall_ms) / 1000
        meter.report_measurement(f"{action}, to updated targets", seconds, 0)


def measure_contours(meter):
    from lymphplanner.commissioning.job import evaluate_into
    from lymphplanner.datasets.dataset import open_dataset

    with meter.measure_once("Compare two sets of contours"):
        first = open_dataset(Path("dataset"))
        evaluate_into(Path("evaluation"), first, open_dataset(Path("dataset"), like=first))


def measure_cohort(meter):
    from lymphplanner.workflows.risk_fitting import fit_cohorts, validate_cohorts

    with meter.measure_once("Cross-validate"):
        validate_cohorts(["cohort.csv"])
    with meter.measure_once("Fit a one-sided model"):
        fit_cohorts(["cohort.csv"], Path("model"), plots=False)


def measure_node(meter):
    from lymphplanner.dicom.loaded_ct import load_ct
    from lymphplanner.nodes.classifier import load_classifier
    from lymphplanner.nodes.measurement import measure_node
    from lymphplanner.nodes.outlining import outline_node
    from lymphplanner.nodes.radiomics.extraction import extract_features
    from lymphplanner.planning.node_files import extract_node_features, read_nodes

    model = load_classifier(Path("classifier"))
    scans = {phase: load_ct(Path(phase)) for phase in ("arterial", "venous")}
    [node] = read_nodes(Path("mask.nii.gz"), scans["arterial"])
    volume, mask = scans["arterial"].volume, node.mask
    index = tuple(map(round, volume.grid.to_index(NODE_LPS).tolist()))
    for feature, step in {
        "Outline a node": lambda _: outline_node(volume, index),
        "Measure it": lambda _: measure_node(volume, mask),
        "1,409 features": lambda _: extract_features(volume, mask),
        "Register two phases and score": lambda _: model.score(extract_node_features(mask, scans)),
    }.items():
        meter.measure_median(feature, step, range(3))


def measure_classifier(meter):
    from lymphplanner.planning.node_files import read_node_table
    from lymphplanner.training.nodes.pipeline import train_classifier

    with meter.measure_once("Read the table"):
        table = read_node_table(Path("nodes.csv"))
    with meter.measure_once("Train all models, cross-validated"):
        model = train_classifier(table).classifier
    with meter.measure_once("Score the table"):
        model.score_columns(table.phases)


def measure_staging(meter):
    from lymphplanner.nodes.staging import fitting, survival  # noqa: F401
    from lymphplanner.reports.staging import fit_table

    with meter.measure_once("Fit the staging score"):
        fit_table(Path("registry.csv"))
