"""Package build logic, on small synthetic directories. docs/install.md covers whole builds."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import PathDistribution
from importlib.util import find_spec
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from installer import binaries, licences, manual, pruning, windows_package
from installer.licences import Component
from installer.target import INSTALLER_DIRECTORY, LINUX, BuildError, run_command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the packages are built on Linux")


def write_file(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")
    return path


def build_library(path, *needs):
    """Link a real, empty shared library."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    options = "-shared", "-nostdlib", f"-Wl,-soname,{path.name},--no-as-needed"
    run_command("cc", *options, "-o", write_file(path), *needs, "-x", "c", os.devnull)
    return path


def test_constraints_pin_every_dependency_within_its_specifier():
    lines = (INSTALLER_DIRECTORY / "constraints.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((INSTALLER_DIRECTORY.parent / "pyproject.toml").read_text())["project"]
    for requirement in map(Requirement, project["dependencies"]):
        assert pins[canonicalize_name(requirement.name)] in requirement.specifier


def test_pruning_keeps_transitive_dependencies(tmp_path):
    site_packages = tmp_path / LINUX.site_packages
    qt, codecs = site_packages / "PySide6/Qt", site_packages / "imagecodecs.libs"
    core = build_library(qt / "lib/libQt6Core.so.6")
    xcb = build_library(qt / "lib/libQt6XcbQpa.so.6", core)
    charls = build_library(codecs / "libcharls.so.2")
    kept = {
        *(core, xcb, charls),
        build_library(qt / "plugins/platforms/libqxcb.so", xcb),
        build_library(site_packages / "imagecodecs/_jpegls.abi3.so", charls),
        write_file(site_packages / "lymphplanner/__init__.py"),
    }
    build_library(
        site_packages / "PySide6/QtQml.abi3.so", build_library(qt / "lib/libQt6Qml.so.6", core)
    )
    build_library(
        site_packages / "imagecodecs/_heif.abi3.so", build_library(codecs / "libx265.so.1")
    )
    write_file(site_packages / "scipy/tests/test_a.py")
    pruning.prune_package(LINUX, tmp_path)
    assert set(filter(Path.is_file, tmp_path.rglob("*"))) == kept
    binaries.check_dependencies(LINUX, tmp_path)
    charls.unlink()
    with pytest.raises(BuildError, match=r"_jpegls\.abi3\.so needs libcharls\.so\.2"):
        binaries.check_dependencies(LINUX, tmp_path)


def test_shipped_codec_modules_exist_in_imagecodecs():
    assert {name for name in pruning.CODECS if not find_spec(f"imagecodecs.{name}")} == set()


def test_ui_imports_only_shipped_qt_modules():
    sources = (INSTALLER_DIRECTORY.parent / "lymphplanner").rglob("*.py")
    used = {m for path in sources for m in re.findall(r"PySide6\.(Qt\w+)", path.read_text("utf-8"))}
    assert "QtWidgets" in used and used <= pruning.QT_MODULES


@pytest.mark.parametrize(
    ("name", "licence", "file", "expected_error"),
    [
        ("qt", "LGPL-3.0-only OR GPL-2.0-only", "libQt6Core.so.6", None),
        ("gcc", "GPL-3.0-or-later WITH GCC-exception-3.1", "a.dll", None),
        ("a", "GNU Lesser General Public License v3 (LGPLv3)", "a.dll", None),
        ("torch", "BSD-3-Clause", "a.dll", "training extra"),
        ("a", "MIT AND GPL-2.0-only", "a.dll", "a is under"),
        ("a", "AGPL-3.0-only", "a.dll", "a is under"),
        ("a", "GNU General Public License v3 (GPLv3)", "a.dll", "a is under"),
        ("a", "", "a.dll", "no stated licence"),
        ("a", "MIT", "Qt6Charts.dll", "Qt6Charts.dll may be"),
        ("a", "MIT", "libreadline.so.8", "libreadline.so.8 may be"),
    ],
)
def test_check_licences_rejects_gpl_and_training_components(
    tmp_path, name, licence, file, expected_error
):
    components = [Component(name, "1", licence, (write_file(tmp_path / file),))]
    if expected_error is None:
        licences.check_licences(components, tmp_path)
    else:
        with pytest.raises(BuildError, match=expected_error):
            licences.check_licences(components, tmp_path)


def test_write_licences_collects_all_wheel_licence_files(tmp_path):
    info = tmp_path / "a-1.dist-info"
    write_file(
        info / "METADATA", "Name: a\nVersion: 1\nClassifier: License :: OSI Approved :: MIT\n"
    )
    names = "a-1.dist-info/licenses/LICENSE", "a/inner/LICENSE", "a/licence.py"
    write_file(info / "RECORD", "\n".join(f"{name},," for name in names))
    with pytest.raises(BuildError, match="without its licence's text"):
        licences.check_licences([licences.describe_wheel(PathDistribution(info))], tmp_path)
    for name in names:
        write_file(tmp_path / name, name)
    licences.write_licences(
        tmp_path / "out", licences.describe_wheels(tmp_path), INSTALLER_DIRECTORY.parent
    )
    assert {path.read_text() for path in tmp_path.glob("out/a/**/*") if path.is_file()} == {
        *names[:2]
    }
    assert (tmp_path / "out/README.txt").read_text().endswith("\na 1: MIT\n")


def test_manual_links_resolve_to_local_files(tmp_path):
    source, output_directory = tmp_path / "source", tmp_path / "out"
    write_file(source / "README.md", "# A & B\n[Risk](docs/risk.md#the-model) ![](docs/a%20b.png)")
    write_file(source / "docs/risk.md", "# Risk\n## The model\n[Labels](../models/README.md)")
    write_file(source / "docs/a b.png")
    write_file(source / "models/README.md", "# Labels\n[Home](../README.md)")
    manual.write_manual(output_directory, source)
    pages = {path: path.read_text() for path in output_directory.rglob("*.html")}
    links = [(p, to) for p in pages for to in re.findall(r'(?:href|src)="([^"#]+)', pages[p])]
    assert len(links) == 7 and all((page.parent / to).is_file() for page, to in links)
    assert "risk.html#the-model" in pages[output_directory / "index.html"]
    assert 'id="the-model"' in pages[output_directory / "docs/risk.html"]
    write_file(source / "docs/leak.md", "[a](../../private.txt)")
    with pytest.raises(BuildError, match="outside the project"):
        manual.write_manual(output_directory, source)


def test_windows_package_rejects_case_insensitive_name_collisions(tmp_path):
    write_file(tmp_path / "LICENSE"), write_file(tmp_path / "license")
    with pytest.raises(BuildError, match="letter case"):
        windows_package.create_archive(tmp_path, "1")


def test_add_to_menu_installs_and_removes_launcher_and_desktop_entry(tmp_path):
    directory, home = tmp_path / "Lymph Planner ü", tmp_path / "home"
    shutil.copytree(INSTALLER_DIRECTORY / "linux", directory)
    write_file(
        directory / "python/bin/python3", '#!/bin/sh\nprintf "%s|" "$LD_LIBRARY_PATH" "$@"'
    ).chmod(0o755)
    environment = {"HOME": str(home), "PATH": os.defpath}
    subprocess.run([directory / "add-to-menu"], env=environment, check=True)
    entry = home / ".local/share/applications/lymphplanner.desktop"
    assert f'Exec="{directory}/lymphplanner" %f' in entry.read_text("utf-8")
    foreign_environment = {"PATH": "/nowhere", "LD_LIBRARY_PATH": "/another/qt"}
    output = subprocess.check_output(
        [home / ".local/bin/lymphplanner", "a b"], env=foreign_environment
    )
    assert output == b"|-I|-m|lymphplanner|a b|"
    subprocess.run([directory / "add-to-menu", "--remove"], env=environment, check=True)
    assert not [path for path in home.rglob("*") if not path.is_dir()]
