"""Flags for a faulty CT reach the command line, the window, the checks and the report."""

from dataclasses import replace

import numpy as np

from lymphplanner.anatomy.levels import Level
from lymphplanner.imaging.image_files import read_ct_image, write_image
from lymphplanner.locations import get_resource_path
from lymphplanner.reports.plan_report import write_report
from lymphplanner.segmentation import pipeline
from lymphplanner.segmentation.artefact_flags import flag_scan_artefacts
from tests.support import artefacts
from tests.support.cli import run_main
from tests.support.pdf import read_pdf_pages


def test_segment_prints_each_fault_of_the_scan_once(demo_segmentation, tmp_path, capsys):
    volume = read_ct_image(get_resource_path("resources", "demo-neck.nrrd"))
    grid, hu = volume.grid, volume.hu + np.int16(90)
    x, y, z_mm = demo_segmentation.levels[Level.parse("R-II")].centroid_lps
    pixels = hu[np.searchsorted(grid.z_mm, z_mm)]
    artefacts.add_streaks(pixels, grid, (0, y - 40), np.random.default_rng(0))
    artefacts.limit_field_of_view(hu, grid, (x + 100, y), 200)
    write_image(tmp_path / "ct.nii", volume.replace_values(hu))
    assert run_main("segment", tmp_path / "ct.nii", "-o", tmp_path / "levels.nii") == 0
    stderr = capsys.readouterr().err
    for expected in ("causes streaks", "R-II reaches the edge of the field", "muscle measures"):
        assert stderr.count(expected) == 1
    assert "L-II reaches the edge of the field" not in stderr


def test_unusual_hu_is_shown_once_in_window_checks_and_report(
    scripted_user, neck, monkeypatch, tmp_path
):
    volume = replace(neck.volume, values=neck.volume.hu + np.int16(100))
    flags = tuple(flag_scan_artefacts(neck.segmentation.levels, volume))
    monkeypatch.setattr(pipeline, "segment", lambda *_: replace(neck.segmentation, flags=flags))
    scripted_user.drop_path(neck.directory)
    expected = "muscle measures 140 HU"
    assert expected in scripted_user.window.notices.by_key["levels"].text.text()
    scripted_user.enter_tumour()
    scripted_user.click_diagram("L-II")
    assert sum(expected in check.message for check in scripted_user.case.checks()) == 1
    write_report(tmp_path / "report.pdf", scripted_user.case)
    assert " ".join(read_pdf_pages(tmp_path / "report.pdf")).count(expected) == 1
