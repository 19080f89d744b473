"""Several processes that write one case, settings file or sign-off record."""

import os
import stat
import tomllib
from contextlib import ExitStack

import pytest

from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.errors import OutputError
from lymphplanner.planning.case import Case
from lymphplanner.planning.case_file.reader import read_case_json
from lymphplanner.planning.sign_off import append_sign_off
from lymphplanner.settings import change_settings, get_sign_off_path, load_settings
from lymphplanner.storage.atomic import write_directory_atomically
from lymphplanner.storage.revisions import WriteConflictError
from tests.support.dicom import make_noise_ct
from tests.support.processes import run_concurrently, start_process


def edit_and_save_case(path, reviewer):
    case = Case.open(path)
    case.set_reviewer(reviewer)
    input("opened\n")
    try:
        case.save(path)
        print(path)
    except WriteConflictError as error:
        print(error.copy_path)


def edit_settings_and_sign(key):
    input("started\n")
    for number in range(1, 16):
        append_sign_off({}, f"{key} {number}")
        change_settings(**{key: number / 100})
        assert getattr(load_settings(), key) == number / 100


@pytest.fixture
def case_path(tmp_path):
    write_ct_series(tmp_path / "patient" / "scans" / "ct", make_noise_ct())
    path = tmp_path / "patient" / "cases" / "a.lymphcase"
    Case(open_ct(tmp_path / "patient" / "scans" / "ct")).save(path)
    return path


@pytest.fixture
def settings_file(tmp_path, monkeypatch):
    (tmp_path / "settings.toml").write_text("version = 1\n")
    monkeypatch.setenv("LYMPHPLANNER_SETTINGS", str(tmp_path / "settings.toml"))


def read_reviewer(path):
    return Case.open(path).state.reviewer


def test_concurrent_saves_of_one_case_keep_every_version(case_path):
    names = ["A", "B", "C"]
    with ExitStack() as stack:
        paths = run_concurrently(
            [
                stack.enter_context(start_process(edit_and_save_case, case_path, name))
                for name in names
            ]
        )
    assert paths.count(str(case_path)) == 1
    assert [read_reviewer(path) for path in paths] == names
    assert sorted(map(str, case_path.parent.iterdir())) == sorted(paths)


def test_a_rejected_case_stays_modified_and_reuses_its_private_copy(case_path):
    case_path.chmod(0o600)
    first, second = Case.open(case_path), Case.open(case_path)
    for name in ("A1", "A2"):
        first.set_reviewer(name)
        first.save(case_path)
    for name in ("B1", "B2"):
        second.set_reviewer(name)
        with pytest.raises(WriteConflictError, match="saved beside it, as a-conflict-") as raised:
            second.save(case_path)
    copy_path = raised.value.copy_path
    assert second.is_modified and set(case_path.parent.iterdir()) == {case_path, copy_path}
    assert (read_reviewer(case_path), read_reviewer(copy_path)) == ("A2", "B2")
    assert os.name != "posix" or stat.S_IMODE(copy_path.stat().st_mode) == 0o600


def test_a_case_that_is_replaced_while_it_is_read_is_read_again(case_path):
    writer = Case.open(case_path)
    writer.set_reviewer("New")
    case = Case.open(case_path, progress=lambda *_: writer.is_modified and writer.save(case_path))
    assert case.state.reviewer == "New"
    case.save(case_path)


@pytest.mark.skipif(os.name != "posix", reason="Requires symlinks.")
def test_a_conflict_is_detected_through_a_symlink(case_path, tmp_path):
    (link := tmp_path / "link.lymphcase").symlink_to(case_path)
    first, second = Case.open(link), Case.open(case_path)
    first.set_reviewer("A")
    first.save(link)
    with pytest.raises(WriteConflictError):
        second.save(link)
    (tmp_path / "patient").rename(tmp_path / "moved")
    assert read_reviewer(tmp_path / "moved" / "cases" / "a.lymphcase") == "A"


def test_a_case_saved_in_a_staging_directory_finds_its_ct_after_both_move(case_path, tmp_path):
    with write_directory_atomically(case_path.parent) as staging_directory:
        Case.open(case_path).save(staging_directory / "b.lymphcase")
    moved = (tmp_path / "patient").rename(tmp_path / "moved")
    stored_path = read_case_json(moved / "cases" / "b.lymphcase").ct.places[1]
    assert stored_path == os.path.join("..", "scans", "ct")  # noqa: PTH118
    assert Case.open(moved / "cases" / "b.lymphcase").ct.source == moved / "scans" / "ct"


def test_the_too_deep_relative_path_of_release_0_1_0_still_finds_the_ct(case_path, tmp_path):
    staged_path = case_path.parent / "staging" / "b.lymphcase"
    Case.open(case_path).save(staged_path)
    staged_path.rename(case_path)
    moved = (tmp_path / "patient").rename(tmp_path / "moved")
    assert Case.open(moved / "cases" / "a.lymphcase").ct.source == moved / "scans" / "ct"


def test_concurrent_settings_changes_and_sign_offs_are_all_kept(settings_file):
    keys = "level_threshold", "residual_threshold"
    with ExitStack() as stack:
        run_concurrently(
            [stack.enter_context(start_process(edit_settings_and_sign, key)) for key in keys]
        )
    assert [getattr(load_settings(), key) for key in keys] == [0.15, 0.15]
    assert (
        len({each["by"] for each in tomllib.loads(get_sign_off_path().read_text())["sign_offs"]})
        == 30
    )


def test_a_stale_settings_form_keeps_other_keys_and_is_rejected_on_the_same_key(settings_file):
    original = load_settings()
    change_settings(ae_title="FIRST")
    change_settings(original, ae_title=original.ae_title, level_threshold=0.07)
    with pytest.raises(OutputError, match="changed meanwhile"):
        change_settings(original, ae_title="SECOND")
    assert (load_settings().ae_title, load_settings().level_threshold) == ("FIRST", 0.07)
