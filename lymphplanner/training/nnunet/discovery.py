"""Locate an nnU-Net result and its fold checkpoints in an extracted download."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from lymphplanner.errors import InputError

CHECKPOINT_NAMES = (
    "model_final_checkpoint.model",
    "checkpoint_final.pth",
    "model_best.model",
    "checkpoint_best.pth",
)
"""Checkpoint file names, in order of preference."""
_MAX_DEPTH, _MAX_DIRECTORY_COUNT = 6, 20_000


def find_checkpoints(directory: Path, folds: Sequence[str] = ()) -> list[Path]:
    """Return one checkpoint path per requested fold under `directory`.

    `folds` defaults to fold_all or else the first fold; `["each"]` selects all numbered folds.
    Raise `InputError` unless there is exactly one result and it has those folds.
    """
    if not directory.is_dir():
        cause = "This is not a directory." if directory.exists() else "No such directory."
        raise InputError(
            cause, path=directory, advice="Unpack the download, and pass its directory."
        )
    checkpoints = list(_walk_checkpoints(directory.absolute()))
    results = sorted({path.parent.parent for path in checkpoints})
    fullres_results = [path for path in results if "3d_fullres" in str(path)]
    results = fullres_results or results
    if not results:
        raise InputError(
            "This directory holds neither a model bundle nor a result of nnU-Net.",
            path=directory,
            advice=f"A result has fold_0/{CHECKPOINT_NAMES[0]} or fold_0/{CHECKPOINT_NAMES[1]}.",
        )
    if len(results) > 1:
        advice = "Give one of: " + ", ".join(map(str, results[:8]))
        raise InputError(
            f"This directory holds {len(results)} results.", path=directory, advice=advice
        )
    by_fold = {
        get_fold_name(path): path for path in checkpoints if path.parent.parent == results[0]
    }
    # Prefer fold_all, which is trained on all cases.
    default_fold = "all" if "all" in by_fold else min(by_fold)
    requested = [fold.strip().casefold().removeprefix("fold_") for fold in folds] or [default_fold]
    if requested == ["each"]:
        requested = sorted(by_fold.keys() - {"all"}) or [default_fold]
    for fold in requested:
        if fold not in by_fold:
            advice = f"It has: {', '.join(sorted(by_fold))}."
            raise InputError(f"There is no fold {fold!r}.", path=results[0], advice=advice)
    return [by_fold[fold] for fold in dict.fromkeys(requested)]


def get_fold_name(checkpoint: Path) -> str:
    """Return the name of the fold that `checkpoint` belongs to, such as "0" or "all"."""
    return checkpoint.parent.name.removeprefix("fold_")


def _walk_checkpoints(root: Path) -> Iterator[Path]:
    directories = [root]
    for directory in directories:
        if best := next(
            (directory / name for name in CHECKPOINT_NAMES if (directory / name).is_file()), None
        ):
            yield best
        elif len(directory.relative_to(root).parts) < _MAX_DEPTH:
            directories += [p for p in directory.glob("*/") if not re.match(r"\.|__MACOSX", p.name)]
        if len(directories) > _MAX_DIRECTORY_COUNT:
            raise InputError(
                f"This directory has over {_MAX_DIRECTORY_COUNT:,} subdirectories.", path=root
            )
