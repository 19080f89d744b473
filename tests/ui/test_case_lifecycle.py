"""Opening, saving and closing cases: no data loss, and no state shared between patients."""

import gc
import shutil
import threading
import weakref
from dataclasses import replace

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

from lymphplanner.segmentation import pipeline
from lymphplanner.ui.dialogs.series import SeriesDialog
from lymphplanner.workflows.autosave import get_autosave_directory


@pytest.fixture
def second_patient_directory(neck, tmp_path):
    details = {"patient_name": "<i>Åström^Éva", "patient_id": "../2", "uid_seed": "other"}
    neck.write_series(tmp_path / "other", **details)
    return tmp_path / "other"


def list_autosaves():
    return list(get_autosave_directory().glob("*/*.lymphcase"))


def test_zip_with_two_patients_opens_series_dialog(
    scripted_user, box_segmentation, neck, second_patient_directory, tmp_path
):
    shutil.copytree(neck.directory, second_patient_directory / "second")
    scripted_user.drop_path(shutil.make_archive(tmp_path / "both", "zip", second_patient_directory))
    dialog = scripted_user.find_dialog(SeriesDialog)
    assert scripted_user.case is None and not dialog.buttons["Open"].isEnabled()
    item = next(i for i in map(dialog.list.item, range(2)) if "Åström" in i.text())
    assert item.icon().pixmap(96).toImage().pixelColor(30, 48).value() > 50
    scripted_user.click_widget(dialog.list.viewport(), dialog.list.visualItemRect(item).center())
    scripted_user.click_dialog_button("Open")
    assert scripted_user.window.top_bar.patient.text().startswith("<i>Åström, Éva  ·  ID ../2")


def test_invalid_input_shows_error_and_keeps_case_open(
    user_with_plan, second_patient_directory, tmp_path
):
    case, truncated_file = user_with_plan.case, sorted(second_patient_directory.iterdir())[5]
    truncated_file.write_bytes(truncated_file.read_bytes()[:-999])
    (tmp_path / "empty").mkdir()
    (tmp_path / "bad.lymphcase").write_text("not a case")
    for name, expected_text in (
        ("empty", "no CT"),
        ("other", truncated_file.name),
        ("bad.lymphcase", "bad"),
    ):
        user_with_plan.drop_path(tmp_path / name)
        assert (
            expected_text
            in user_with_plan.find_dialog().heading.text()
            + user_with_plan.find_dialog().text.text()
        )
        user_with_plan.click_dialog_button("Close")
    assert user_with_plan.case is case


def test_replacing_modified_case_prompts_and_resets_state(user_with_plan, second_patient_directory):
    first = user_with_plan.case
    user_with_plan.drop_path(second_patient_directory)
    user_with_plan.click_dialog_button("Cancel")
    assert user_with_plan.case is first
    user_with_plan.click_widget(user_with_plan.window.findings.more)
    user_with_plan.drop_path(second_patient_directory)
    user_with_plan.click_dialog_button("Discard")
    assert user_with_plan.find_dialog() is None
    assert (
        user_with_plan.case.clinical.findings is None
        and user_with_plan.case.store.undo_stack.undo_label is None
    )
    assert len(user_with_plan.window.tumour.missing_fields) == 4
    assert user_with_plan.session.derived.targets == ()
    volume_reference = weakref.ref(first.volume)
    del first
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect()
    assert volume_reference() is None


def test_stale_segmentation_result_is_discarded(
    scripted_user, neck, second_patient_directory, monkeypatch
):
    release_event, run_names = threading.Event(), []

    def segment_after_event(*_):
        run_names.append(name := f"run {len(run_names)}")
        assert name != "run 0" or release_event.wait(60)
        return replace(
            neck.segmentation, model_info=replace(neck.segmentation.model_info, name=name)
        )

    monkeypatch.setattr(pipeline, "segment", segment_after_event)
    scripted_user.drop_path(neck.directory, wait=False)
    scripted_user.wait_until(lambda: run_names)
    first = scripted_user.case
    scripted_user.drop_path(second_patient_directory, wait=False)
    scripted_user.wait_until(
        lambda: scripted_user.case is not first and scripted_user.case.state.segmentation_model
    )
    release_event.set()
    scripted_user.wait_until_idle()
    assert (first.state.segmentation_model, scripted_user.case.state.segmentation_model.name) == (
        None,
        "run 1",
    )


def test_segmentation_can_be_cancelled_and_restarted(scripted_user, neck, monkeypatch):
    release_event = threading.Event()
    monkeypatch.setattr(
        pipeline, "segment", lambda *_: release_event.wait(60) and neck.segmentation
    )
    scripted_user.drop_path(neck.directory, wait=False)
    scripted_user.wait_until(lambda: scripted_user.case)
    scripted_user.click_widget(scripted_user.window.status.cancel, wait=False)
    release_event.set()
    scripted_user.wait_until_idle()
    assert not scripted_user.case.level_masks
    scripted_user.click_widget(scripted_user.window.structure_panel.segment_button)
    assert len(scripted_user.case.level_masks) == 23


def test_saved_case_round_trips_with_moved_ct(
    scripted_user, box_segmentation, second_patient_directory, tmp_path, tmp_path_factory
):
    scripted_user.drop_path(second_patient_directory)
    scripted_user.enter_tumour("Oral tongue", "T3", "Right", "Yes")
    scripted_user.click_diagram("R-Ib")
    scripted_user.press_keys("Del")
    saved = scripted_user.case
    scripted_user.press_keys("Ctrl+W")
    scripted_user.click_dialog_button("Save")
    scripted_user.choose_path(tmp_path / "mine")
    assert scripted_user.case is None and not list_autosaves()
    moved = second_patient_directory.rename(tmp_path_factory.mktemp("elsewhere") / "moved")
    scripted_user.drop_path(tmp_path / "mine.lymphcase")
    scripted_user.click_dialog_button("Find it…")
    scripted_user.choose_path(moved)
    assert (scripted_user.case.clinical, scripted_user.case.selected) == (
        saved.clinical,
        saved.selected,
    )
    assert all(
        scripted_user.case.structures[k].mask.has_same_voxels(s.mask)
        for k, s in saved.structures.items()
    )
    assert scripted_user.window.tumour.site.currentText() == "Oral tongue (C02)"
    assert not scripted_user.window.isWindowModified()
    scripted_user.trigger_command("Audit trail…")
    assert (
        scripted_user.find_dialog().table.topLevelItem(0).text(2) == "Clear a slice: LN_Neck_IB_R"
    )


def test_save_and_close_wait_for_running_write_job(user_with_plan, tmp_path):
    release_event, actions = threading.Event(), user_with_plan.window.menus.actions
    user_with_plan.case.path = tmp_path / "case.lymphcase"
    user_with_plan.session.jobs.start_job("", lambda _: release_event.wait(60), writes_files=True)
    actions["Save"].trigger()
    actions["Close the patient"].trigger()
    assert user_with_plan.case is not None and not user_with_plan.case.path.exists()
    release_event.set()
    user_with_plan.wait_until_idle()
    assert user_with_plan.case is None and user_with_plan.find_dialog() is None
    assert (tmp_path / "case.lymphcase").exists()


def test_failed_save_keeps_window_open(user_with_plan, tmp_path):
    (tmp_path / "file").touch()
    user_with_plan.case.path = tmp_path / "file" / "case.lymphcase"
    user_with_plan.wait_until(list_autosaves)
    user_with_plan.window.close()
    user_with_plan.wait_until_idle()
    user_with_plan.click_dialog_button("Save")
    assert "Cannot write" in user_with_plan.find_dialog().heading.text()
    assert (
        user_with_plan.window.isVisible() and user_with_plan.case.is_modified and list_autosaves()
    )
    user_with_plan.click_dialog_button("Close")
    user_with_plan.window.close()
    user_with_plan.wait_until_idle()
    user_with_plan.click_dialog_button("Discard")
    assert not user_with_plan.window.isVisible() and not list_autosaves()
