"""DICOM sending and receiving (against dcmtk on loopback), cohort fitting and the tutorial."""

import socket
from functools import partial

from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.settings import load_settings
from lymphplanner.ui.dialogs.tutorial import TutorialDialog
from lymphplanner.workflows import inbox_service
from tests.support.dicom import HOST, run_storescp, run_tool
from tests.support.synthetic_cohort import write_simulated_cohort


def enter_peer(user, peer):
    user.trigger_command("DICOM network…")
    row = user.find_dialog().rows[0]
    for name in ("name", "ae_title", "host", "port"):
        user.type_text(getattr(row, name), str(getattr(peer, name)))


def test_configured_peer_answers_echo_and_stores_export(user_with_plan, neck, tmp_path):
    with run_storescp(tmp_path / "echo") as peer:
        enter_peer(user_with_plan, peer)
        user_with_plan.click_widget(user_with_plan.find_dialog().echo_buttons[0])
    assert user_with_plan.find_dialog().echo_status.text() == "Planning answers."
    user_with_plan.click_dialog_button("Cancel")
    assert load_settings().peers == ()
    with run_storescp(tmp_path / "stored") as peer:
        enter_peer(user_with_plan, peer)
        user_with_plan.click_dialog_button("Save")
        user_with_plan.trigger_command("Export…")
        user_with_plan.toggle_check_box(user_with_plan.find_dialog().report)
        user_with_plan.select_option(user_with_plan.find_dialog().peer, "Planning")
        user_with_plan.click_dialog_button("Export")
    (stored,) = (tmp_path / "stored").iterdir()
    assert "CTVn_5600" in [roi.name for roi in read_rtstruct(stored, neck.ct)]
    assert "has stored" in user_with_plan.window.notices.by_key["send"].text.text()


def test_received_ct_opens_already_segmented(scripted_user, neck, box_segmentation, monkeypatch):
    monkeypatch.setattr(
        inbox_service, "InboxService", partial(inbox_service.InboxService, idle_timeout_s=0.3)
    )
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    scripted_user.trigger_command("DICOM network…")
    dialog = scripted_user.find_dialog()
    scripted_user.toggle_check_box(dialog.receive)
    scripted_user.click_dialog_button("Save")
    assert dialog.error_label.isVisible(), "There is no default address or sender."
    for field, text in ((dialog.address, HOST), (dialog.port, port), (dialog.senders, "SCANNER")):
        scripted_user.type_text(field, str(text))
    scripted_user.click_dialog_button("Save")
    titles = "-aet", "SCANNER", "-aec", "LYMPHPLANNER"
    run_tool("storescu", *titles, HOST, port, *sorted(neck.directory.iterdir()))
    notices = scripted_user.window.notices.by_key
    scripted_user.wait_until(lambda: "inbox" in notices)
    scripted_user.click_widget(notices["inbox"].buttons["Show the inbox"])
    inbox_table = scripted_user.find_dialog().table
    scripted_user.click_widget(
        inbox_table.viewport(), inbox_table.visualItemRect(inbox_table.topLevelItem(0)).center()
    )
    scripted_user.click_dialog_button("Open")
    assert (
        len(scripted_user.case.level_masks) == 23 and scripted_user.session.segmentation_job is None
    )
    assert scripted_user.case.path is None


def test_fitted_model_provides_nasopharynx_risks(user_with_plan, tmp_path):
    user_with_plan.select_option(user_with_plan.window.tumour.site, "Nasopharynx")
    assert user_with_plan.case.suggestion.assessment is None
    table = write_simulated_cohort(tmp_path / "cohort.csv", 150)

    def run_cohort_task(command, directory):
        user_with_plan.trigger_command(command)
        user_with_plan.find_dialog().add_tables([table])
        user_with_plan.type_text(
            user_with_plan.find_dialog().directory_field, str(tmp_path / directory)
        )
        user_with_plan.click_dialog_button("Start")

    run_cohort_task("Fit to your patients…", "model")
    tabs = user_with_plan.find_dialog().tabs
    user_with_plan.click_widget(tabs.tabBar(), tabs.tabBar().tabRect(1).center())
    assert tabs.currentWidget().widget().pixmap().width() > 300
    user_with_plan.click_dialog_button("Use for this patient")
    assert "From 150 patients" in user_with_plan.window.risk.basis.text()
    run_cohort_task("Validate on your patients…", "check")
    assert "pathology found disease" in user_with_plan.find_dialog().summary.toPlainText()


def test_tutorial_loads_bundled_images(scripted_user):
    scripted_user.press_keys("F1")
    document = scripted_user.find_dialog(TutorialDialog).browser.document()
    names = [f.toImageFormat().name() for f in document.allFormats() if f.isImageFormat()]
    assert len(names) >= 3
    for name in names:
        assert not document.resource(document.ResourceType.ImageResource, name).isNull()
