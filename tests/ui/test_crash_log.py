"""Logging of unexpected exceptions. tests/ui/test_process.py covers it in a subprocess."""

import sys
import threading

from lymphplanner.ui import crash_log
from lymphplanner.ui.application import _install_exception_hooks
from lymphplanner.ui.dialogs.base import show_error

PATIENT_NAME = "Doe^Jane"


def raise_chained_error():
    try:
        raise FileNotFoundError(2, "No such file", f"/scans/{PATIENT_NAME}/1.dcm")
    except OSError as cause:
        error = ValueError(PATIENT_NAME)
        error.add_note(PATIENT_NAME)
        raise error from cause


def test_exceptions_in_any_thread_show_one_dialog_and_log_no_identifier(
    user_with_ct, monkeypatch, capfd
):
    class FailingFinalizer:
        def __del__(self):
            raise KeyError(PATIENT_NAME)

    with monkeypatch.context() as patch:
        for module, hook in ((sys, "except"), (sys, "unraisable"), (threading, "except")):
            patch.setattr(module, f"{hook}hook", None)
        _install_exception_hooks(user_with_ct.window)
        case = user_with_ct.case
        thread = threading.Thread(target=raise_chained_error)
        thread.start()
        thread.join()
        user_with_ct.wait_until_idle()
        assert str(crash_log.get_log_path()) in user_with_ct.find_dialog().text.text()
        user_with_ct.session.jobs.start_job("Working", lambda _: raise_chained_error())
        user_with_ct.wait_until_idle()
        FailingFinalizer()
    user_with_ct.click_dialog_button("Close")
    assert user_with_ct.find_dialog() is None and user_with_ct.case is case
    log = crash_log.get_log_path().read_text()
    assert (log.count("FileNotFoundError"), log.count("KeyError")) == (
        2,
        1,
    ) and "in raise_chained_error" in log
    assert "Doe" not in log + "".join(capfd.readouterr())


def test_error_dialog_opens_when_log_is_unwritable(scripted_user):
    crash_log.get_log_path().mkdir(parents=True)
    show_error(scripted_user.window, ValueError(PATIENT_NAME))
    assert "errors.log" not in scripted_user.find_dialog().text.text()
    scripted_user.click_dialog_button("Close")
