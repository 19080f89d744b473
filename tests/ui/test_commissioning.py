"""The evaluation, sign-off and self-test dialogs."""

import pytest

from lymphplanner.commissioning import contour_sources, selftest
from lymphplanner.errors import InputError
from lymphplanner.planning import sign_off
from lymphplanner.planning.policy import Policy
from lymphplanner.settings import change_settings
from lymphplanner.ui.commissioning.evaluate_dialogs import SECOND_SET
from tests.support.datasets import get_region_mask, write_boxes, write_patient

EVALUATE, SIGN = "Evaluate on your contours…", "Sign off the protocol and models…"


def get_dice_by_region(dialog):
    items = map(dialog.figures.topLevelItem, range(dialog.figures.topLevelItemCount()))
    return {item.text(0): item.text(3) for item in items}


def test_evaluation_applies_edited_name_mapping_and_shows_results(
    scripted_user, neck, tmp_path, monkeypatch
):
    monkeypatch.setattr(contour_sources, "segment", lambda *_: neck.segmentation)
    wider = neck.make_box((27, 57), (-24, 6), (75, 105))
    masks = {"Level II li": wider, "Hals re": get_region_mask(neck.segmentation, "R-III")}
    for name in ("p1", "p2"):
        write_patient(tmp_path / "set" / name, neck, masks)
    (tmp_path / "set" / "p2" / "RS.dcm").unlink()
    scripted_user.trigger_command(EVALUATE)
    first = scripted_user.find_dialog()
    scripted_user.type_text(first.dataset, str(tmp_path / "nowhere"))
    scripted_user.type_text(first.directory_field, str(tmp_path / "out"))
    scripted_user.click_dialog_button("Next")
    assert "no such folder" in first.error_label.text()
    scripted_user.type_text(first.dataset, str(tmp_path / "set"))
    scripted_user.click_dialog_button("Next")

    names = scripted_user.find_dialog()
    assert [field.text() for field in names.fields.values()] == ["L-II", ""]
    scripted_user.type_text(names.fields["Hals re"], "III")
    scripted_user.click_dialog_button("Evaluate")
    assert "Hals re: 'III' is not a level" in names.error_label.text()
    scripted_user.type_text(names.fields["Hals re"], "R-III")
    scripted_user.click_dialog_button("Evaluate")

    results = scripted_user.find_dialog()
    assert get_dice_by_region(results) == {"L-II": "0.82", "R-III": "1.00", "All levels": "0.90"}
    assert "p2: It has no readable structure set" in results.notes.toPlainText()
    assert (tmp_path / "out" / "report.pdf").exists()


def test_evaluation_compares_two_datasets_with_mapping_file(scripted_user, neck, tmp_path):
    write_boxes(tmp_path / "first", neck)
    write_boxes(tmp_path / "second", neck)
    (tmp_path / "names.csv").write_text("name,structure\nr-ii,\n")
    scripted_user.trigger_command(EVALUATE)
    first = scripted_user.find_dialog()
    scripted_user.click_widget(first.tested.buttons[SECOND_SET])
    for field, name in (
        (first.dataset, "first"),
        (first.other, "second"),
        (first.directory_field, "first"),
    ):
        scripted_user.type_text(field, str(tmp_path / name))
    scripted_user.click_dialog_button("Next")
    assert "not empty" in first.error_label.text()
    scripted_user.type_text(first.directory_field, str(tmp_path / "out"))
    scripted_user.click_dialog_button("Next")
    scripted_user.click_dialog_button("Load a mapping…")
    scripted_user.choose_path(tmp_path / "names.csv")
    scripted_user.click_dialog_button("Evaluate")
    assert set(get_dice_by_region(scripted_user.find_dialog())) == {
        "L-II",
        "L-III+IVa",
        "L-II-IVa",
        "All levels",
    }


def test_status_bar_updates_on_sign_off_and_settings_change(scripted_user):
    status_button = scripted_user.window.commissioning.status_button
    assert status_button.text() == "Not commissioned"
    scripted_user.click_widget(status_button)
    scripted_user.click_dialog_button("Sign off")
    assert "needs the name" in scripted_user.find_dialog().error_label.text()
    scripted_user.type_text(scripted_user.find_dialog().name, "Ann")
    scripted_user.click_dialog_button("Sign off")
    assert status_button.text() == "Commissioned"

    change_settings(level_threshold=0.08)
    scripted_user.wait_until(lambda: "thresholds" in status_button.toolTip(), 20)
    assert status_button.text() == "Not commissioned"
    change_settings(level_threshold=0.05)
    scripted_user.wait_until(lambda: status_button.text() == "Commissioned", 20)
    scripted_user.trigger_command(SIGN)
    scripted_user.type_text(scripted_user.find_dialog().name, "Bob")
    scripted_user.click_dialog_button("Withdraw")
    scripted_user.wait_until(lambda: "withdrawn by Bob" in status_button.toolTip(), 20)
    assert status_button.text() == "Not commissioned"


@pytest.fixture
def _initial_sign_off(isolated_home):
    sign_off.append_sign_off(sign_off.hash_components(Policy.load()), "Ann")


def test_case_segmented_by_unsigned_model_is_not_commissioned(
    _initial_sign_off, scripted_user, neck, box_segmentation
):
    status_button = scripted_user.window.commissioning.status_button
    assert status_button.text() == "Commissioned"
    scripted_user.drop_path(neck.directory)
    assert status_button.text() == "Not commissioned" and "level network" in status_button.toolTip()
    scripted_user.trigger_command(SIGN)
    assert "does not use these: level network" in scripted_user.find_dialog().departure.text()
    scripted_user.click_dialog_button("Close")


def test_selftest_dialog_reports_failure_and_writes_record(
    scripted_user, isolated_home, monkeypatch
):
    def raise_input_error(*_):
        raise InputError("It is <b>broken</b>.")

    monkeypatch.setattr(selftest, "CHECKS", {"one": lambda *_: "Fine.", "two": raise_input_error})
    assert "Test this installation" in [
        each.text() for each in scripted_user.window.menus.help.actions()
    ]
    scripted_user.trigger_command("Test this installation")
    assert "1 of 2 checks failed" in scripted_user.find_dialog().verdict.text()
    [record] = isolated_home.rglob("selftest-*.txt")
    assert record.read_text() == scripted_user.find_dialog().text.toPlainText()
