"""Fetch a package's inputs: the last commit, conda-forge's Python, and wheels from PyPI."""

import json
import shutil
import sys
from pathlib import Path

from installer.licences import Component
from installer.target import INSTALLER_DIRECTORY, PYTHON_VERSION, Target, run_command

_RUNTIME_PACKAGES = {
    "python",
    "bzip2",
    "libexpat",
    "libffi",
    "liblzma",
    "libmpdec",
    "libpython",
    "libsqlite",
    "libuuid",
    "libzlib",
    "openssl",
    "vc14_runtime",
    "vcomp14",
    "zstd",
}
"""The conda packages to ship. Readline and the linker are GPL, and Tk is unused."""


def extract_last_commit(work_directory: Path) -> tuple[Path, str]:
    """Extract HEAD, without uncommitted changes. Return the source directory and the hash."""
    commit = run_command("git", "rev-parse", "HEAD").strip()
    source, archive = work_directory / "source", work_directory / "source.tar"
    source.mkdir(parents=True)
    run_command("git", "archive", "--output", archive, commit)
    run_command("tar", "-xf", archive, "-C", source)
    return source, commit


def add_python(target: Target, directory: Path, work_directory: Path) -> list[Component]:
    environment = work_directory / f"python-{PYTHON_VERSION}-{target.name}"
    if not environment.is_dir():
        version = f"python={PYTHON_VERSION}"
        channel_options = (
            "--override-channels",
            "-c",
            "conda-forge",
            "--platform",
            target.conda_platform,
        )
        run_command("micromamba", "create", "--yes", *channel_options, "-p", environment, version)
    components = []
    for path in sorted(environment.glob("conda-meta/*.json")):
        record = json.loads(path.read_text("utf-8"))
        if record["name"] in _RUNTIME_PACKAGES:
            # Copy from the package cache: installed files embed the build machine's prefix.
            package = Path(record["extracted_package_dir"])
            shutil.copytree(package, directory / "python", symlinks=True, dirs_exist_ok=True)
            shutil.rmtree(directory / "python/info")
            texts = tuple(sorted(package.glob("info/licenses/*")))
            components.append(
                Component(record["name"], record["version"], record["license"], texts)
            )
    return components


def add_wheels(target: Target, directory: Path, source: Path) -> str:
    """Install LymphPlanner and its dependencies, without extras. Return its version."""
    run_command(sys.executable, "-m", "hatchling", "build", "-t", "wheel", cwd=source)
    (wheel,) = source.glob("dist/*.whl")
    site_packages = directory / target.site_packages
    run_command(
        *(sys.executable, "-m", "uv", "pip", "install", wheel, "--target", site_packages),
        *("--python", sys.executable, "--python-platform", target.wheel_platform),
        *("--constraints", INSTALLER_DIRECTORY / "constraints.txt", "--only-binary", ":all:"),
    )
    return wheel.name.split("-")[1]
