"""Autosave and crash recovery."""

import itertools
import json
import os
import random
import stat
import time
from pathlib import Path

import pytest

from lymphplanner.planning.case import Case
from lymphplanner.planning.summary import build_plan_summary
from lymphplanner.workflows.autosave import Autosave, find_abandoned_autosaves
from tests.support.processes import start_process

II = "LN_Neck_II_L"


def test_autosave_is_private_and_is_removed_when_unmodified(tonsil_case, tmp_path):
    directory = tmp_path / "autosave"
    autosave = Autosave(tonsil_case, directory)
    autosave.write_if_modified()
    assert autosave.file_path.exists() and find_abandoned_autosaves(directory) == []
    if os.name == "posix":
        assert {stat.S_IMODE(p.stat().st_mode) for p in (directory, autosave.file_path.parent)} == {
            0o700
        }
    tonsil_case.save(tmp_path / "a.lymphcase")
    autosave.write_if_modified()
    assert not list(directory.iterdir())
    tonsil_case.set_reviewed(II)
    autosave.write_if_modified()
    assert autosave.file_path.exists()
    autosave.close_and_delete()
    autosave.write_if_modified()
    assert not list(directory.iterdir())


def autosave_repeatedly(case_path, directory):
    case = Case.open(case_path)
    autosave = Autosave(case, Path(directory))
    for count in itertools.count():
        case.set_reviewer(str(count))
        autosave.write_if_modified()
        print(count)


@pytest.mark.parametrize("seed", range(4))
def test_autosave_is_recoverable_after_sigkill(edited_case, tmp_path, seed):
    edited_case.save(tmp_path / "a.lymphcase")
    directory = tmp_path / "autosave"
    with start_process(autosave_repeatedly, tmp_path / "a.lymphcase", directory) as process:
        try:
            first = process.stdout.readline()
            assert find_abandoned_autosaves(directory) == []
            time.sleep(random.Random(seed).uniform(0, 0.2))
        finally:
            process.kill()
        last_count = int((first + process.stdout.read()).split()[-1])
    (autosave_entry,) = find_abandoned_autosaves(directory)
    case = autosave_entry.open_case()
    assert (
        int(case.state.reviewer) in (last_count, last_count + 1)
        and autosave_entry.patient_name == "Test, Patient"
    )
    assert case.is_modified and case.path is None
    assert json.dumps(build_plan_summary(case)) == json.dumps(build_plan_summary(edited_case))
    autosave_entry.delete_files()
    assert not list(directory.iterdir())


def test_incomplete_first_autosave_is_removed(tmp_path):
    staging_directory = tmp_path / ("a" * 32) / ".lymphplanner-x"
    staging_directory.mkdir(parents=True)
    (staging_directory / "autosave.lymphcase").write_bytes(b"PK")
    assert find_abandoned_autosaves(tmp_path) == [] and not list(tmp_path.iterdir())
