"""Collect the licences of the shipped components, and reject those that may not be shipped."""

import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import Distribution, distributions
from pathlib import Path

from installer.target import INSTALLER_DIRECTORY, BuildError

_TRAINING_PACKAGES = {"torch", "monai", "onnx", "onnxscript", "scikit-learn"}
"""Packages of the `train` extra, which is installed separately."""
_QT_UNDER_LGPL = {
    *("Core", "DBus", "Gui", "OpenGL", "OpenGLWidgets", "Svg", "Test", "Widgets", "XcbQpa")
}
"""From qtbase and qtsvg. The wheel also holds libraries and tools that are under the GPL alone."""
_GPL_LIBRARIES = r"(lib)?(readline|history|gdbm|fftw|imagequant|x264|x265|jbig)"
_COMMON_LICENCES = Path("/usr/share/common-licenses")


@dataclass(frozen=True)
class Component:
    name: str
    version: str
    licence: str
    texts: tuple[Path, ...]


def describe_wheels(site_packages: Path) -> list[Component]:
    return [describe_wheel(each) for each in distributions(path=[str(site_packages)])]


def describe_wheel(wheel: Distribution) -> Component:
    metadata = wheel.metadata
    classified = [
        text.rpartition(" :: ")[2]
        for text in metadata.get_all("Classifier", [])
        if text.startswith("License")
    ]
    licence = (
        metadata.get("License-Expression") or " OR ".join(classified) or metadata.get("License", "")
    )
    name_pattern = re.compile(r"licen[cs]e|copying|notice|/sboms/", re.IGNORECASE)
    paths = (
        Path(str(file.locate())) for file in wheel.files or () if name_pattern.search(str(file))
    )
    texts = tuple(path for path in paths if path.is_file() and path.suffix not in (".py", ".pyc"))
    return Component(wheel.name, wheel.version, licence.strip(), texts)


def describe_fonts(source: Path) -> Component:
    """Return the component for the fonts that the source directory `source` bundles."""
    return Component(
        "noto-fonts", "(see the manual)", "OFL-1.1", (source / "resources/fonts/OFL.txt",)
    )


def is_gpl_only(licence: str) -> bool:
    """Whether a licence expression leaves no choice but the GPL or the AGPL, with no exception."""
    gpl = re.compile(r"(?<!L)GPL|GNU (Affero )?General Public", re.IGNORECASE)
    return any(
        all(gpl.search(choice) and " WITH " not in choice for choice in term.split(" OR "))
        for term in licence.split(" AND ")
    )


def check_licences(components: Iterable[Component], directory: Path) -> None:
    errors = []
    for component in components:
        if component.name.lower() in _TRAINING_PACKAGES:
            errors.append(f"{component.name} belongs to the training extra")
        elif not component.licence or is_gpl_only(component.licence):
            errors.append(f"{component.name} is under: {component.licence or 'no stated licence'}")
        elif (
            not component.texts and component.licence != "blessing"
        ):  # SQLite is in the public domain.
            errors.append(f"{component.name} comes without its licence's text")
    for path in sorted([*directory.rglob("*.so*"), *directory.rglob("*.dll")]):
        qt = re.match(r"(?:lib)?Qt6(\w+)", path.name)
        if (qt and qt[1] not in _QT_UNDER_LGPL) or re.match(_GPL_LIBRARIES, path.name):
            errors.append(f"{path.name} may be under the GPL alone")
    if errors:
        raise BuildError("\n".join(["This cannot be shipped:", *errors]))


def write_licences(directory: Path, components: Iterable[Component], source: Path) -> None:
    """Write a subdirectory of licence texts for each component, and README.txt listing all."""
    directory.mkdir()
    lines = []
    for component in sorted(components, key=lambda component: component.name.lower()):
        lines.append(f"{component.name} {component.version}: {component.licence.splitlines()[0]}\n")
        for text in component.texts:
            common_directory = os.path.commonpath([each.parent for each in component.texts])
            relative_path = re.sub(
                r"^[^/]+\.dist-info/", "", text.relative_to(common_directory).as_posix()
            )
            copy = directory / component.name / relative_path
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(text, copy)
    for name in ("LGPL-3", "GPL-3", "MPL-2.0"):
        shutil.copyfile(_COMMON_LICENCES / name, directory / f"{name}.txt")
    shutil.copyfile(source / "LICENSE", directory / "Apache-2.0.txt")
    notice = (INSTALLER_DIRECTORY / "notice.txt").read_text("utf-8")
    (directory / "README.txt").write_text("".join([notice, "\n", *lines]), "utf-8")
