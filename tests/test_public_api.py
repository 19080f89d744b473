"""Every Python example in the current and released manuals runs, and released names import."""

import pkgutil
import re
import shutil
import textwrap
from pathlib import Path

import pytest

from lymphplanner.anatomy.levels import Level
from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.roi import Roi
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.imaging.grid import Grid
from lymphplanner.imaging.mask import Mask
from tests.support.secondary_images import NODE_LPS, write_pet
from tests.support.synthetic_nodes import make_ellipsoid, simulate_ct

PROJECT_DIRECTORY = Path(__file__).resolve().parents[1]
PAGE_PATTERNS = "*.md", "docs/**/*.md", "tests/released/*/examples.md"


def collect_examples():
    """Map each distinct Python block to the first `page:line` at which it appears."""
    examples = {}
    for pattern in PAGE_PATTERNS:
        for page in sorted(PROJECT_DIRECTORY.glob(pattern)):
            text = page.read_text("utf-8")
            for block in re.finditer(r"```py(?:thon)?\n(.*?) *```", text, re.DOTALL):
                line_number = text.count("\n", 0, block.start()) + 1
                location = f"{page.relative_to(PROJECT_DIRECTORY).as_posix()}:{line_number}"
                examples.setdefault(textwrap.dedent(block[1]), location)
    return examples


def collect_released_names():
    """Yield `module:qualified.name` for each entry of each release's public-names.txt."""
    for path in sorted(PROJECT_DIRECTORY.glob("tests/released/*/public-names.txt")):
        for line in path.read_text("utf-8").splitlines():
            module, names = line.split(":")
            yield from (f"lymphplanner.{module}:{name}" for name in names.split())


EXAMPLES = collect_examples()
RELEASED_NAMES = list(collect_released_names())


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory, demo_directory, demo_segmentation):
    """The inputs that examples name: the series `CT` and `PET`, and the dataset `patients`."""
    directory = tmp_path_factory.mktemp("example-inputs")
    shutil.copytree(demo_directory, directory / "CT")
    patient_directory = shutil.copytree(demo_directory, directory / "patients" / "demo")
    ct = open_ct(patient_directory)
    masks = [demo_segmentation.levels[Level.parse(name)] for name in ("L-II", "L-III")]
    roi = Roi("Hals links", Mask.from_union(ct.volume.grid, masks))
    write_rtstruct(patient_directory / "RS.dcm", ct, [roi])
    identity = {"PatientID": ct.patient.id, "FrameOfReferenceUID": ct.frame_of_reference_uid}
    write_pet(directory / "PET", offset_mm=roi.mask.centroid_lps - NODE_LPS, **identity)
    return directory


def make_example_globals():
    """Return the variables that examples assume: a CT `volume` with a node at `point_lps`."""
    grid, point_lps = Grid.from_origin((0, 0, 0), (1, 1, 2), (40, 40, 20)), (20, 20, 20)
    volume = simulate_ct(grid, [(make_ellipsoid(grid, point_lps, (6, 8, 8)), 60)])
    return {"volume": volume, "point_lps": point_lps}


def test_examples_and_released_names_are_collected():
    assert len(EXAMPLES) >= 7
    assert any(location.startswith("docs/") for location in EXAMPLES.values())
    assert "lymphplanner.planning.case:Case.open" in RELEASED_NAMES


@pytest.mark.parametrize("source", EXAMPLES, ids=EXAMPLES.values())
def test_documented_example_runs(source, input_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(input_directory, tmp_path / "work"))
    exec(compile(source, EXAMPLES[source], "exec"), make_example_globals())


@pytest.mark.parametrize("name", RELEASED_NAMES)
def test_released_name_is_defined_in_its_module(name):
    module, _, qualified_name = name.partition(":")
    assert callable(pkgutil.resolve_name(name))
    assert pkgutil.resolve_name(f"{module}:{qualified_name.partition('.')[0]}").__module__ == module
