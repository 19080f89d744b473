"""The window keeps the user's edits through reopening, a write conflict and lack of memory."""

import subprocess
import sys

import pytest
import SimpleITK as sitk

from lymphplanner.planning.case import Case
from lymphplanner.segmentation import pipeline

EDIT_CASE = """
import sys
from lymphplanner.planning.case import Case
case = Case.open(sys.argv[1])
case.set_reviewer("Script")
case.save(sys.argv[1])
"""


def list_positive_levels(case):
    return sorted(map(str, case.clinical.positive_levels))


@pytest.fixture
def case_path(user_with_plan, tmp_path):
    """The open case's file, saved with L-II positive; L-III is an unsaved edit."""
    user_with_plan.press_keys("Ctrl+S")
    user_with_plan.choose_path(tmp_path / "a.lymphcase")
    user_with_plan.click_diagram("L-III")
    return tmp_path / "a.lymphcase"


@pytest.mark.parametrize(
    ("answer", "expected"), [("Save", ["L-II", "L-III"]), ("Discard", ["L-II"])]
)
def test_reopening_the_open_case_shows_what_is_on_disk(user_with_plan, case_path, answer, expected):
    user_with_plan.drop_path(case_path)
    user_with_plan.click_dialog_button(answer)
    assert list_positive_levels(user_with_plan.case) == expected
    user_with_plan.press_keys("Ctrl+S")
    assert user_with_plan.find_dialog() is None
    assert list_positive_levels(Case.open(case_path)) == expected


def test_a_save_after_another_process_s_save_continues_in_a_copy(user_with_plan, case_path):
    subprocess.run([sys.executable, "-c", EDIT_CASE, case_path], check=True)
    user_with_plan.press_keys("Ctrl+W")
    user_with_plan.click_dialog_button("Save")
    assert "Another window or script" in user_with_plan.find_dialog().heading.text()
    assert user_with_plan.case.is_modified
    user_with_plan.click_dialog_button("Continue in the copy")
    assert user_with_plan.case is None
    (copy_path,) = case_path.parent.glob("a-conflict-*.lymphcase")
    assert list_positive_levels(Case.open(copy_path)) == ["L-II", "L-III"]
    assert Case.open(case_path).state.reviewer == "Script"


def test_jobs_report_lack_of_memory_and_keep_the_case(user_with_plan, monkeypatch):
    def allocate_image(*_):
        sitk.Image([2**19, 2**19, 2**18], sitk.sitkFloat64)

    case, notices = user_with_plan.case, []
    user_with_plan.session.jobs.start_job("Allocating", allocate_image)
    user_with_plan.wait_until_idle()
    assert "not enough memory" in user_with_plan.find_dialog().heading.text()
    user_with_plan.click_dialog_button("Close")
    monkeypatch.setattr(pipeline, "segment", allocate_image)
    monkeypatch.setattr(
        user_with_plan.window.notices, "show_notification", lambda _, text: notices.append(text)
    )
    user_with_plan.window.opening.start_segmentation()
    user_with_plan.wait_until_idle()
    assert "not enough memory" in notices[0]
    assert user_with_plan.case is case and list_positive_levels(case) == ["L-II"]
