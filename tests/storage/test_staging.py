"""Removal of the staging directories of killed processes, and of no others."""

import os
import time
from pathlib import Path

import pytest

from lymphplanner.cli.main import main
from lymphplanner.storage.atomic import (
    validate_empty_directory,
    write_directory_atomically,
    write_file_atomically,
)
from lymphplanner.storage.staging import remove_recorded_staging, resolve_destination
from tests.support.processes import read_line, resume_process, start_process


def write_and_pause(path):
    with write_file_atomically(Path(path)) as staged_path:
        staged_path.write_text("patient data")
        input("staged\n")


def write_other_file(directory):
    with write_file_atomically(directory / "other") as staged_path:
        staged_path.touch()
    (directory / "other").unlink()


def run_unrelated_command(directory):
    with pytest.raises(SystemExit, match="0"):
        main(["send", "--help"])


@pytest.mark.parametrize(
    "trigger", [write_other_file, validate_empty_directory, run_unrelated_command]
)
def test_a_killed_writer_s_staging_directory_is_removed(tmp_path, trigger):
    with start_process(write_and_pause, tmp_path / "a") as process:
        read_line(process)
    assert [path.read_text() for path in tmp_path.glob("*/a")] == ["patient data"]
    trigger(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_live_writer_s_staging_directory_is_kept(tmp_path):
    with start_process(write_and_pause, tmp_path / "a") as process:
        read_line(process)
        write_other_file(tmp_path)
        remove_recorded_staging()
        resume_process(process)
        assert process.wait(60) == 0
    assert [path.read_text() for path in tmp_path.iterdir()] == ["patient data"]


def test_a_staging_directory_of_release_0_1_0_is_removed_after_a_day(tmp_path):
    ages_h = {".lymphplanner-0000aaaa": 25, ".lymphplanner-0000bbbb": 1, ".lymphplanner-notes": 25}
    for name, age_h in ages_h.items():
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (time.time() - age_h * 3600,) * 2)
    write_other_file(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == list(ages_h)[1:]


def test_the_destination_of_a_nested_staged_path_is_its_final_path(tmp_path):
    with (
        write_directory_atomically(tmp_path / "a" / "b") as outer,
        write_file_atomically(outer / "c" / "d") as inner,
    ):
        inner.touch()
        destination = resolve_destination(inner)
    assert destination == (tmp_path / "a" / "b" / "c" / "d").resolve() and destination.exists()
