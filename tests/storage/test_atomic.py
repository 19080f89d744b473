import os
import stat
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from lymphplanner.errors import OutputError
from lymphplanner.storage import atomic
from lymphplanner.storage.atomic import write_directory_atomically, write_file_atomically
from tests.support.processes import run_concurrently, start_process

posix_only = pytest.mark.skipif(os.name != "posix", reason="Requires POSIX modes and symlinks.")


def test_a_failed_write_leaves_the_old_file_and_no_temporary_file(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(RuntimeError), write_file_atomically(path) as temporary:
        temporary.write_text("half")
        raise RuntimeError
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_one_existing_file_prevents_the_whole_commit(tmp_path):
    (tmp_path / "b").write_text("old")
    with (
        pytest.raises(OutputError, match="exists"),
        write_directory_atomically(tmp_path, overwrite=False) as stage,
    ):
        (stage / "a").write_text("new")
        (stage / "b").write_text("new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_file_at_the_output_directory_path_raises_output_error(tmp_path):
    (tmp_path / "file").touch()
    with (
        pytest.raises(OutputError, match="Cannot write"),
        write_directory_atomically(tmp_path / "file" / "out"),
    ):
        pass


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    path = tmp_path / "a"
    path.touch()
    path.chmod(mode)
    with write_file_atomically(path) as staged_path:
        staged_path.write_text("new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


@posix_only
@pytest.mark.parametrize("is_same_device", [True, False])
@pytest.mark.parametrize("target_exists", [True, False])
def test_symlinks_are_written_through(tmp_path, monkeypatch, target_exists, is_same_device):
    monkeypatch.setattr(atomic, "_is_same_device", lambda *_: is_same_device)
    links, targets = tmp_path / "links", tmp_path / "targets"
    links.mkdir()
    targets.mkdir()
    for name in "ab":
        (links / name).symlink_to(f"../targets/{name}.real")
        if target_exists:
            (targets / f"{name}.real").write_text("old")
    with write_file_atomically(links / "a") as staged_path:
        staged_path.write_text("new a")
    with write_directory_atomically(links) as staging_directory:
        (staging_directory / "b").write_text("new b")
    assert [path.is_symlink() for path in links.iterdir()] == [True, True]
    assert [path.read_text() for path in sorted(targets.iterdir())] == ["new a", "new b"]


@posix_only
def test_a_special_file_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with (
        pytest.raises(OutputError, match="not a regular file"),
        write_file_atomically(tmp_path / "pipe"),
    ):
        pass
    assert (tmp_path / "pipe").is_fifo()


def create_files_exclusively(directory, content):
    with suppress(OutputError):
        with write_directory_atomically(Path(directory), overwrite=False) as staging_directory:
            for number in range(20):
                (staging_directory / str(number)).write_text(content)
            input("staged\n")
        print(content)


def test_only_one_of_several_processes_creates_the_same_files(tmp_path):
    with ExitStack() as stack:
        outputs = run_concurrently(
            [
                stack.enter_context(start_process(create_files_exclusively, tmp_path, name))
                for name in "abcd"
            ]
        )
    (winner,) = filter(None, outputs)
    assert [path.read_text() for path in tmp_path.iterdir()] == [winner] * 20
