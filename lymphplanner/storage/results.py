"""Replace the set of result files that one job writes into a directory."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lymphplanner.storage.atomic import write_directory_atomically


@contextmanager
def stage_results(
    output_directory: Path, file_names: Iterable[str], *, overwrite: bool
) -> Iterator[Path]:
    """Yield a staging directory whose files move into `output_directory` on success.

    `file_names` lists every file that the job can write. With `overwrite`, those that this run did
    not write are deleted, so that a stale file is not mistaken for part of the new result.
    Raises `OutputError` if writing fails, or if a file exists and `overwrite` is false.
    """
    with write_directory_atomically(output_directory, overwrite=overwrite) as staging_directory:
        yield staging_directory
        stale_names = [name for name in file_names if not (staging_directory / name).exists()]
    if overwrite:
        for name in stale_names:
            (Path(output_directory) / name).unlink(missing_ok=True)
