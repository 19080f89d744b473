import csv

import numpy as np
import pytest

from lymphplanner.anatomy.levels import Level
from lymphplanner.imaging.ct_image import CtImage
from lymphplanner.nodes.feature_table import ARTERIAL, VENOUS
from lymphplanner.planning.clinical import Intent
from lymphplanner.planning.structures.structure import Role
from lymphplanner.segmentation import pipeline
from lymphplanner.ui.nodes.counts_dialog import CountsDialog
from lymphplanner.ui.nodes.staging_dialog import StagingDialog
from tests.support.box_phantom import MIDLINE_MM
from tests.support.synthetic_nodes import make_mean_hu_classifier, simulate_dissections

L_III = Level.parse("L-III")
NODE_LPS = (38 + MIDLINE_MM, -9, 61.5)


@pytest.fixture(scope="module")
def phase_directory(neck, tmp_path_factory):
    """Two series of the cylinder, with a node of 14 mm in L-III at 90 and at 70 HU."""
    directory = tmp_path_factory.mktemp("phases")
    fat, node = (neck.make_sphere(38, -9, 61.5, radius).to_array() for radius in (13, 7))
    for name, density in ((ARTERIAL, 90), (VENOUS, 70)):
        hu = np.where(node, density, np.where(fat, -90, neck.volume.hu)).astype(np.int16)
        neck.write_series(directory / name, CtImage(neck.grid, hu), uid_seed=name, description=name)
    return directory


def click_node(user):
    user.press_keys("N")
    user.window.viewer.state.set_crosshair(NODE_LPS)
    user.drag_through_points(user.axial, [NODE_LPS])
    return user.window.nodes.dialog


def test_node_tool_segments_node_and_marks_its_level(
    scripted_user, box_segmentation, phase_directory
):
    scripted_user.drop_path(phase_directory / ARTERIAL)
    dialog = click_node(scripted_user)
    assert dialog.facts.levels == {L_III} and "Short axis: met" in dialog.met.text()
    assert dialog.facts.measurement.short_axis_mm == pytest.approx(14, abs=1.5)
    assert "nodes train" in dialog.scoring.about.text()
    click_node(scripted_user)
    assert [name for name in scripted_user.case.structures if name.startswith("Node")] == ["Node1"]

    before = dialog.facts.measurement.volume_cc
    scripted_user.press_keys("B")
    scripted_user.drag_through_points(scripted_user.axial, [NODE_LPS, np.add(NODE_LPS, (0, 9, 0))])
    assert dialog.facts.measurement.volume_cc > before and not dialog.looser.isVisible()
    scripted_user.click_widget(dialog.mark)
    assert scripted_user.case.clinical.positive_levels == {L_III}
    assert scripted_user.case.structures["Node1"].role is Role.NODAL_GTV
    scripted_user.session.set_case(None)
    assert scripted_user.window.nodes.dialog is None


def test_node_is_measured_without_level_segmentation(
    scripted_user, phase_directory, monkeypatch, tmp_path
):
    def raise_no_neck(*_):
        raise pipeline.NoNeckError

    monkeypatch.setattr(pipeline, "segment", raise_no_neck)
    scripted_user.drop_path(phase_directory / ARTERIAL)
    dialog = click_node(scripted_user)
    assert "Level: none" in dialog.size_text.text() and not dialog.mark.isEnabled()
    scripted_user.click_widget(dialog.save)
    scripted_user.choose_path(tmp_path / "node.csv")
    [row] = csv.DictReader((tmp_path / "node.csv").read_text().splitlines())
    assert float(row["original_firstorder_Median"]) == 90


def test_dual_phase_score_updates_level_risk(
    scripted_user, box_segmentation, phase_directory, tmp_path
):
    make_mean_hu_classifier((ARTERIAL, VENOUS)).write_bundle(tmp_path)
    scripted_user.drop_path(phase_directory / ARTERIAL)
    scripted_user.enter_tumour()
    scripted_user.click_diagram("L-II")
    before = scripted_user.case.suggestion.assessment.level(L_III).risk
    dialog = click_node(scripted_user)
    scoring = dialog.scoring
    scripted_user.click_widget(scoring.choose)
    scripted_user.choose_path(tmp_path)
    scripted_user.click_widget(scoring.run)
    assert "which phase" in dialog.error_label.text()
    scripted_user.click_widget(scoring.phase.buttons["Arterial"])
    scripted_user.click_widget(scoring.browse)
    scripted_user.choose_path(phase_directory)
    scripted_user.click_widget(scoring.run)
    assert scoring.score.probability == pytest.approx(1 / (1 + np.exp(-2)), abs=0.03)
    scripted_user.click_widget(scoring.use)
    assert scripted_user.case.suggestion.assessment.level(L_III).risk > 2 * before
    scripted_user.case.replace_masks({"Node1": scripted_user.case.structures["LN_Neck_III_L"].mask})
    scripted_user.wait_until_idle()
    assert scoring.score is None


def test_node_counts_are_validated_and_applied_as_one_undo_step(user_with_plan):
    before = user_with_plan.case.suggestion.assessment.level(L_III).risk
    user_with_plan.window.nodes.commands["Node counts of a dissection…"].trigger()
    dialog = user_with_plan.find_dialog(CountsDialog)
    positive, examined = dialog.fields[L_III]
    for field, text, cause in ((examined, "14", "both numbers"), (positive, "15", "More nodes")):
        user_with_plan.type_text(field, text)
        user_with_plan.click_dialog_button("Apply")
        assert cause in dialog.error_label.text()
    user_with_plan.type_text(positive, "0")
    assert "14 negative nodes" in dialog.notes.text()
    user_with_plan.click_dialog_button("Apply")
    assert user_with_plan.case.clinical.operated_levels == {L_III}
    assert 0 < user_with_plan.case.suggestion.assessment.level(L_III).risk < before / 5
    user_with_plan.case.undo()
    assert user_with_plan.case.clinical.intent is Intent.DEFINITIVE


def test_staging_dialog_works_without_open_case(scripted_user, tmp_path):
    scripted_user.window.nodes.commands["Nodal staging score…"].trigger()
    dialog = scripted_user.find_dialog(StagingDialog)
    scripted_user.select_option(dialog.site, "Corpus")
    scripted_user.select_option(dialog.stage, "T2")
    scripted_user.type_text(dialog.examined, "11")
    assert "4.23 %" in dialog.risk.text() and "20.36 %" in dialog.details.text()
    assert not dialog.plot.pixmap().isNull()

    cohort, _ = simulate_dissections(900)
    rows = np.column_stack([cohort.examined, cohort.positive, cohort.t_category])
    np.savetxt(tmp_path / "own.csv", rows, "%d", ";", header="Examined;Positive;T", comments="")
    scripted_user.click_widget(dialog.open_table)
    scripted_user.choose_path(tmp_path / "own.csv")
    assert "900 patients" in dialog.summary.toPlainText()
    assert dialog.site.currentText() == "Own: own" and "4.23 %" not in dialog.risk.text()
