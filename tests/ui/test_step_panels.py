"""The four workflow panels, the structure list and the export dialog's checks."""

import pytest
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.tumour import Laterality, Site, Tumour
from lymphplanner.dicom.roi import Roi
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.planning.clinical import Burden
from lymphplanner.reports.risk_colours import POSITIVE, get_risk_colour
from lymphplanner.risk.adaptive import Thresholds
from lymphplanner.risk.bundle import load_risk_model
from lymphplanner.risk.findings import Findings, Modality, Status
from lymphplanner.risk.level_mapping import ModelLevel
from lymphplanner.ui.panels.structure_list import WARNING_COLUMN

L_II, L_III, R_III = map(Level.parse, ("L-II", "L-III", "R-III"))


def get_elective_mask(user):
    return next(t.mask for t in user.session.derived.targets if t.name == "CTVn_5600")


def get_check_messages(user):
    check_list = user.find_dialog().checks
    return [check_list.item(index).text() for index in range(check_list.count())]


def test_tumour_has_no_defaults_and_missing_findings_are_not_n0(user_with_ct):
    step = user_with_ct.window.tumour
    assert len(step.missing_fields) == 4
    user_with_ct.enter_tumour(crosses=None)
    assert user_with_ct.case.clinical.tumour is None
    assert "crosses the midline" in user_with_ct.window.risk.prompt.text()
    user_with_ct.click_widget(step.midline.buttons["No"])
    assert user_with_ct.case.clinical.tumour == Tumour(Site.parse("C09"), 2, Laterality.LEFT, False)
    user_with_ct.click_diagram("L-II")
    user_with_ct.click_diagram("L-II")
    assert user_with_ct.case.suggestion is None
    user_with_ct.trigger_command("Export…")
    assert not user_with_ct.find_dialog().buttons["Export"].isEnabled()
    user_with_ct.click_dialog_button("Cancel")
    user_with_ct.click_widget(user_with_ct.window.findings.none_positive)
    assert (
        user_with_ct.case.suggestion is not None and not user_with_ct.case.clinical.positive_levels
    )


def test_changing_side_from_central_clears_midline_field(user_with_plan):
    step = user_with_plan.window.tumour
    user_with_plan.click_widget(step.side.buttons["Central"])
    assert user_with_plan.case.clinical.tumour.crosses_midline
    user_with_plan.click_widget(step.side.buttons["Right"])
    assert user_with_plan.case.clinical.tumour is None
    assert step.missing_fields == ["whether it crosses the midline"]
    user_with_plan.press_keys("Ctrl+Z")
    assert step.side.value is Laterality.CENTRAL


def test_diagram_is_radiological_and_bars_and_outlines_show_risks(user_with_plan):
    diagram, bars = user_with_plan.window.findings.diagram, user_with_plan.window.risk.bars
    assert (
        diagram.get_label_position(L_II).x()
        > diagram.width() / 2
        > diagram.get_label_position(R_III).x()
    )
    tumour = Tumour(Site.parse("tonsil"), 2, Laterality.LEFT, False)
    expected = load_risk_model().assess(tumour, Findings.of([L_II]))
    risk = expected.level(L_III).risk
    assert float(bars.format_risk_label(ModelLevel("III", Side.LEFT)).split()[0]) == pytest.approx(
        100 * risk, abs=0.5
    )
    for sublevel in (ModelLevel("Ia", None), ModelLevel("IIb", Side.RIGHT)):
        label = bars.format_risk_label(sublevel)
        assert float(label.split()[0]) == pytest.approx(
            100 * expected.sublevels[sublevel].risk, abs=0.05
        )
    assert "Not used by the model: node size" in user_with_plan.window.risk.basis.text()
    image, middle = bars.grab().toImage(), bars.width() // 2
    level_ii_colours = [image.pixelColor(middle + dx, 49).getRgb()[:3] for dx in (-100, 100)]
    assert level_ii_colours[0] != POSITIVE == level_ii_colours[1]
    colours = {
        item.name: item.colour.getRgb()[:3]
        for item in user_with_plan.window.viewer.state.outline_layers
    }
    assert (colours[L_II.roi_name], colours[L_III.roi_name]) == (POSITIVE, get_risk_colour(risk))
    basis = user_with_plan.window.risk.basis.text()
    assert f"{expected.patients:,} patients" in basis and "No model for VIa" in basis


def test_site_without_risk_model_shows_no_percentage(user_with_plan):
    user_with_plan.select_option(user_with_plan.window.tumour.site, "Nasopharynx")
    assert "no risk model" in user_with_plan.window.risk.prompt.text()
    assert not user_with_plan.window.risk.bars.isVisible()
    assert "%" not in user_with_plan.window.combinations.total.text()
    user_with_plan.click_widget(user_with_plan.window.combinations.others)
    menu = user_with_plan.find_dialog(QMenu)
    named = menu.actions()[-1].menu().actions()
    next(item for item in named if item.text() == "L_II+III+Va").trigger()
    menu.close()
    assert len(named) == 13
    assert sorted(map(str, user_with_plan.case.selected)) == ["L-II", "L-III", "L-Va"]


def test_cards_and_level_overrides_update_targets(user_with_plan):
    step, level = user_with_plan.window.combinations, user_with_plan.case.level_masks[R_III]
    assert (level - get_elective_mask(user_with_plan)).is_empty
    user_with_plan.click_widget(step.chips[R_III])
    assert (level & get_elective_mask(user_with_plan)).is_empty
    assert "not treated: R-III" in step.notes.text()
    for name in ("risk-adapted", "guideline"):
        user_with_plan.click_widget(step.cards_by_name[name])
        if name == "risk-adapted":
            user_with_plan.click_dialog_button("Use it")
            assert user_with_plan.find_dialog().error_label.isVisible()
            assert not step.cards_by_name[name].isChecked()
            user_with_plan.type_text(user_with_plan.find_dialog().reason, "In a trial")
            user_with_plan.click_dialog_button("Use it")
            assert "In a trial" in user_with_plan.case.departures[0]
        expected_levels = user_with_plan.case.suggestion.combinations[name].levels
        assert {k for k, chip in step.chips.items() if chip.isChecked()} == expected_levels
        volume_cc = sum(user_with_plan.case.level_masks[k].volume_cc for k in expected_levels)
        assert step.cards_by_name[name].figures.text().startswith(f"{volume_cc:.0f} cc")
        assert step.cards_by_name[name].isChecked()


def test_deselecting_positive_level_requires_reason(user_with_plan):
    chip = user_with_plan.window.combinations.chips[L_II]
    user_with_plan.click_widget(chip)
    user_with_plan.click_dialog_button("Leave it untreated")
    assert user_with_plan.find_dialog().error_label.isVisible()
    assert chip.isChecked() and L_II in user_with_plan.case.selected
    user_with_plan.type_text(user_with_plan.find_dialog().reason, "<b>Benign</b> on biopsy")
    user_with_plan.click_dialog_button("Leave it untreated")
    assert not chip.isChecked()
    user_with_plan.click_widget(user_with_plan.window.combinations.why)
    assert "<b>Benign</b> on biopsy" in user_with_plan.find_dialog().items[L_II].text(4)


def test_burden_condition_and_modality_inputs_update_case(user_with_plan):
    step = user_with_plan.window.findings
    box = step.burdens[Side.LEFT]
    assert not step.burdens[Side.RIGHT].several.isVisible()
    user_with_plan.click_widget(box.several.buttons["1"])
    user_with_plan.type_text(box.largest, "18")
    user_with_plan.click_widget(box.extranodal.buttons["No"])
    assert user_with_plan.case.clinical.burdens == {Side.LEFT: Burden(False, 18, False)}
    assert "guideline-one-sided" in user_with_plan.window.combinations.cards_by_name
    key, choices = next(iter(step.answers.items()))
    user_with_plan.click_widget(choices.buttons["Yes"])
    assert user_with_plan.case.clinical.conditions == {key: True}
    user_with_plan.click_widget(step.more)
    dialog = user_with_plan.find_dialog()
    user_with_plan.click_widget(dialog.modality.buttons["PET"])
    user_with_plan.click_widget(dialog.statuses[R_III].buttons["Equivocal"])
    user_with_plan.click_widget(dialog.rest)
    status = user_with_plan.case.clinical.findings.get_status
    assert status(R_III, Modality.PET) is Status.EQUIVOCAL
    assert status(R_III, Modality.CT) is status(L_III, Modality.PET) is Status.NEGATIVE


def test_n_category_is_derived_stated_and_checked(user_with_plan):
    user, staging = user_with_plan, user_with_plan.window.tumour.staging

    def select_staging_option(text):
        user.click_widget(staging)
        menu = user.find_dialog(QMenu)
        next(action for action in menu.actions() if action.text().startswith(text)).trigger()
        menu.close()
        user.wait_until_idle()

    box = user.window.findings.burdens[Side.LEFT]
    user.click_widget(box.several.buttons["2+"])
    user.type_text(box.largest, "40")
    select_staging_option("p16-negative")
    assert staging.text() == "cN2b p16\N{MINUS SIGN} TNM 8"
    select_staging_option("cN2b")
    select_staging_option("p16-positive")
    assert user.case.clinical.tumour.p16 is False
    select_staging_option("Derived")
    select_staging_option("p16-positive")
    user.click_widget(box.extranodal.buttons["Yes"])
    assert staging.text() == "cN1 p16+ TNM 8"
    select_staging_option("TNM edition 9")
    assert staging.text() == "cN2 p16+ TNM 9"
    assert "risk-adapted" not in user.window.combinations.cards_by_name
    assert "extranodal extension" in user.window.combinations.withheld.text()


def test_threshold_trade_off_and_calibration_dialogs_show_case_values(user_with_plan):
    def get_adapted_levels():
        return user_with_plan.case.suggestion.combinations["risk-adapted"].levels

    before = get_adapted_levels()
    user_with_plan.click_widget(user_with_plan.window.risk.thresholds)
    user_with_plan.type_text(user_with_plan.find_dialog().level, "0.2")
    user_with_plan.click_dialog_button("Apply")
    assert get_adapted_levels() > before
    user_with_plan.click_widget(user_with_plan.window.combinations.plot)
    volumes_cc, risks = user_with_plan.find_dialog().curve.getData()
    assert volumes_cc[0] == pytest.approx(user_with_plan.case.level_masks[L_II].volume_cc)
    assert list(volumes_cc) == sorted(volumes_cc) and list(risks) == sorted(risks, reverse=True)
    user_with_plan.click_dialog_button("Close")
    user_with_plan.click_widget(user_with_plan.window.risk.calibration)
    assert "pathology found disease" in user_with_plan.find_dialog().summary.text()


def test_edited_dose_renames_targets_and_overlong_name_is_rejected(user_with_plan):
    user_with_plan.click_widget(user_with_plan.window.structure_panel.edit_preset)
    row = user_with_plan.find_dialog().rows[-1]
    user_with_plan.type_text(row.ctv, "Far too long a name")
    user_with_plan.click_dialog_button("Apply")
    assert "16" in user_with_plan.find_dialog().error_label.text()
    user_with_plan.type_text(row.ctv, "CTVn_5600")
    user_with_plan.type_text(row.dose, "54.25")
    user_with_plan.click_dialog_button("Apply")
    assert [t.name for t in user_with_plan.session.derived.targets][-2:] == [
        "CTVn_5425",
        "PTVn_5425",
    ]
    assert user_with_plan.window.structure_panel.preset.currentText() == "70/63/54.25 Gy (edited)"


def test_export_dialog_lists_flags_and_sets_review_and_organs(user_with_plan, neck, tmp_path):
    flagged = user_with_plan.window.structure_panel.structures.items_by_name["LN_Neck_IVA_L"]
    assert "unusually large" in flagged.toolTip(WARNING_COLUMN)
    user_with_plan.trigger_command("Export…")
    dialog = user_with_plan.find_dialog()
    assert "L-IVa is unusually large." in get_check_messages(user_with_plan)
    user_with_plan.select_option(dialog.scope, "Everything, with")
    for box in (dialog.reviewed, dialog.report):
        user_with_plan.toggle_check_box(box)
    assert not any(text.startswith("Not reviewed") for text in get_check_messages(user_with_plan))
    user_with_plan.type_text(dialog.reviewer, "A. Tester")
    user_with_plan.click_dialog_button("Export")
    (path,) = (tmp_path / "export").iterdir()
    assert "Glnd_Submand_L" in [roi.name for roi in read_rtstruct(path, neck.ct)]
    assert user_with_plan.case.state.reviewer == "A. Tester"
    user_with_plan.click_widget(user_with_plan.window.combinations.chips[R_III])
    assert "changed since" in user_with_plan.window.notices.by_key["export"].text.text()


def test_imported_gtvs_are_read_only_and_propose_findings(user_with_ct, neck, tmp_path):
    rois = (
        Roi("GTVn", neck.make_sphere(-38, -9, 60, 7)),
        Roi("GTV", neck.make_sphere(-20, -30, 90, 8)),
    )
    write_rtstruct(tmp_path / "old.dcm", neck.ct, rois)
    user_with_ct.trigger_command("Import a structure set…")
    user_with_ct.choose_path(tmp_path / "old.dcm")
    user_with_ct.select_option(user_with_ct.find_dialog().roles[1], "Primary GTV")
    user_with_ct.click_dialog_button("Import")
    step = user_with_ct.window.findings.proposal
    assert "R-III positive" in step.summary.text()
    assert "a right tumour, not crossing" in step.summary.text()
    assert user_with_ct.case.clinical.findings is None
    user_with_ct.click_widget(step.confirm)
    assert user_with_ct.case.clinical.positive_levels == {R_III}
    assert user_with_ct.window.tumour.missing_fields == ["the subsite", "the T category"]
    assert not step.confirm.isVisible()
    user_with_ct.click_structure("GTVn")
    user_with_ct.press_keys("E")
    user_with_ct.drag_through_points(user_with_ct.axial, [(-28, -9, 0)])
    assert user_with_ct.case.structures["GTVn"].mask.has_same_voxels(rois[0].mask)
    assert "read-only" in user_with_ct.window.viewer.message.text()


def test_combined_gtv_splits_into_connected_components(user_with_plan, neck, tmp_path):
    small_component = neck.make_sphere(38, -9, 46.5, 1)
    whole = neck.make_sphere(20, -30, 90, 10) | neck.make_sphere(38, -9, 60, 7) | small_component
    write_rtstruct(tmp_path / "old.dcm", neck.ct, [Roi("GTV", whole)])
    user_with_plan.trigger_command("Import a structure set…")
    user_with_plan.choose_path(tmp_path / "old.dcm")
    user_with_plan.click_dialog_button("Import")
    user_with_plan.click_structure("GTV")
    user_with_plan.trigger_command("Split into its pieces")
    primary, node = (
        s.mask for n, s in user_with_plan.case.structures.items() if n.startswith("GTV#")
    )
    assert (
        (primary | node).has_same_voxels(whole)
        and not small_component.is_empty
        and (small_component - node).is_empty
    )
    assert user_with_plan.case.structures["GTV#2"].read_only
    user_with_plan.click_structure("GTV#2")
    next(
        a for a in user_with_plan.window.findChildren(QAction) if a.text() == "Nodal GTV"
    ).trigger()
    user_with_plan.wait_until_idle()
    assert "L-III positive" in user_with_plan.window.findings.proposal.summary.text()
    user_with_plan.trigger_command("Export…")
    unused = f"{primary.volume_cc:.1f} cc of GTV#1 are used as neither nodal nor primary GTV."
    unused += f" Outside CTVn_7000: {primary.volume_cc:.1f} cc."
    assert [text for text in get_check_messages(user_with_plan) if "neither" in text] == [unused]


def test_residual_risk_is_undefined_when_all_modelled_levels_are_selected(user_with_plan):
    step = user_with_plan.window.combinations
    assert step.total.text().endswith(")")
    user_with_plan.case.choose(step.chips)
    user_with_plan.wait_until_idle()
    assert step.total.text().endswith("risk left not modelled")


@pytest.mark.parametrize("level_threshold", [0.05, 0.0001])
def test_three_cards_do_not_clip_text(user_with_plan, level_threshold):
    user_with_plan.case.set_burden(Side.LEFT, Burden(False, 18, False))
    user_with_plan.case.set_thresholds(Thresholds(level_threshold))
    user_with_plan.wait_until_idle()
    user_with_plan.wait_until_idle()
    cards = user_with_plan.window.combinations.cards_by_name.values()
    assert len(cards) == 3
    for text in (item for card in cards for item in (card.title, card.levels, card.figures)):
        words = text.text().replace("\n", " ").split(" ")
        assert max(map(text.fontMetrics().horizontalAdvance, words)) <= text.width()
        assert text.heightForWidth(text.width()) <= text.height()
