"""The Linux package: a relocatable directory in a tar archive."""

import shutil
import tempfile
from pathlib import Path

from installer.licences import Component
from installer.target import INSTALLER_DIRECTORY, LINUX, run_command

_XCB_HELPERS = (
    *("libxcb-cursor0", "libxcb-icccm4", "libxcb-image0", "libxcb-keysyms1"),
    *("libxcb-render-util0", "libxcb-util1"),
)
"""Libraries that Qt's xcb plugin requires and many desktops lack."""


def add_platform_files(directory: Path) -> list[Component]:
    """Add the launcher, and Debian's builds of `_XCB_HELPERS` to `directory`."""
    for name in ("lymphplanner", "add-to-menu"):
        Path(shutil.copy(INSTALLER_DIRECTORY / "linux" / name, directory)).chmod(0o755)
    shutil.copy(INSTALLER_DIRECTORY / "icon.svg", directory)
    debian = directory.parent / "debian"
    debian.mkdir()
    run_command("apt-get", "download", *_XCB_HELPERS, cwd=debian)
    components = []
    for package in sorted(debian.glob("*.deb")):
        name, version, _ = package.name.split("_")
        run_command("dpkg-deb", "--extract", package, debian)
        components.append(
            Component(name, version, "MIT", (debian / "usr/share/doc" / name / "copyright",))
        )
    for library in debian.glob("usr/lib/*/*.so.?"):
        shutil.copy(library, directory / LINUX.site_packages / LINUX.qt_directory / "lib")
    return components


def create_archive(directory: Path, version: str) -> Path:
    """Run the self-test in `directory`, then archive it and return the archive's path."""
    archive = directory.parent / f"LymphPlanner-{version}-linux-x86_64.tar.xz"
    with tempfile.TemporaryDirectory() as home:
        run_command(
            "env", "-i", f"HOME={home}", directory / "lymphplanner", "selftest", cwd=Path(home)
        )
    owner_options = "--owner=0", "--group=0", "--numeric-owner", "--mode=u=rwX,go=rX"
    tar_options = "--use-compress-program=xz -2 -T0", "--sort=name", *owner_options
    run_command("tar", "-cf", archive, *tar_options, "-C", directory.parent, directory.name)
    return archive
