"""Fixtures for a case that has imported, edited and manual structures."""

from dataclasses import replace

import numpy as np
import pytest

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.dicom.roi import Contour, OriginalRoi, Roi
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.planning.clinical import Burden
from lymphplanner.planning.structures.structure import Role
from lymphplanner.risk.adaptive import Thresholds
from lymphplanner.risk.findings import ExtraFinding, Modality, Status

parse_level = Level.parse
II = "LN_Neck_II_L"


@pytest.fixture
def external_rtstruct(neck_phantom, tmp_path):
    """The path of an RTSTRUCT whose contour points do not lie on pixel edges."""
    angles = np.linspace(0, 2 * np.pi, 11, endpoint=False)
    x, y = (48 + 7 * np.cos(angles)).round(2), (-9 + 7 * np.sin(angles)).round(2)
    rings = tuple(
        Contour("CLOSED_PLANAR", np.column_stack([x, y, np.full(11, z)])) for z in (88.5, 91.5)
    )
    names = "Nodal GTV, left level two", "CTVn_5600", "Glnd_Submand_L"
    mask = neck_phantom.make_sphere(38, -9, 90, 7)
    rois = [Roi(name, mask, original=OriginalRoi(name, "GTV", rings)) for name in names]
    write_rtstruct(tmp_path / "old.dcm", neck_phantom.ct, rois)
    return tmp_path / "old.dcm"


@pytest.fixture
def edited_case(tonsil_case, neck_phantom, external_rtstruct):
    """A case with a non-default value in every stored field."""
    name, *_ = tonsil_case.import_structures(read_rtstruct(external_rtstruct, neck_phantom.ct))
    tonsil_case.set_role(name, Role.NODAL_GTV)
    tonsil_case.mark(parse_level("R-III"), Status.EQUIVOCAL, Modality.PET)
    tonsil_case.set_findings(
        tonsil_case.clinical.findings.with_extra(ExtraFinding("x", parse_level("Ia"), True, 1, 0.5))
    )
    tonsil_case.set_burden(Side.LEFT, Burden(True, 41.5, None))
    tonsil_case.set_condition("posterior-wall", True)
    tonsil_case.set_thresholds(Thresholds(0.03, 0.08))
    tonsil_case.set_risk_model(tonsil_case.policy.risk_model.with_literature_accuracy())
    tonsil_case.set_preset(replace(tonsil_case.state.preset, ptv_margin_mm=2.5))
    tonsil_case.choose("guideline")
    tonsil_case.tick(parse_level("R-IVa"), False, "früher bestrahlt")
    tonsil_case.replace_masks(
        {II: tonsil_case.structures[II].mask | neck_phantom.make_sphere(50, 0, 90, 5)}
    )
    tonsil_case.add_structure("Empty")
    tonsil_case.set_reviewed("LN_Neck_III_L")
    tonsil_case.editor.set_colour(II, (1, 2, 3))
    tonsil_case.visibility.set_visible("PTVn_5600", False)
    tonsil_case.set_reviewer("山田")
    return tonsil_case
