"""`lymphplanner segment` on several CTs, with a stubbed segmentation."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from lymphplanner.errors import InputError
from lymphplanner.locations import get_resource_path
from lymphplanner.segmentation.model_validation import segment_demo_ct
from lymphplanner.workflows import segmentation_export
from lymphplanner.workflows.batch import make_result_names
from tests.support.cli import run_main


def test_equal_directory_names_are_disambiguated_by_parents():
    def get_names(*cts):
        return make_result_names([Path("/data", ct) for ct in cts])

    assert get_names("p1", "p2.ZIP", "p3.nii.gz") == ["p1.dcm", "p2.dcm", "p3_levels.nii.gz"]
    assert get_names("p1/CT", "p2/ct") == ["p1_CT.dcm", "p2_ct.dcm"]
    with pytest.raises(InputError, match="given twice"):
        get_names("p1", "p2", "p1")


def test_existing_rtstruct_of_other_patient_is_not_skipped(
    demo_directory, demo_segmentation, tmp_path, monkeypatch, capsys
):
    other = replace(demo_segmentation.model_info, sha256="0" * 64)
    monkeypatch.setattr(
        segmentation_export, "segment", lambda *_: replace(demo_segmentation, model_info=other)
    )
    output_directory, same_name_directory = tmp_path / "out", tmp_path / demo_directory.name
    assert run_main("segment", demo_directory, "-o", output_directory) == 0
    assert run_main("segment", demo_directory, "-o", output_directory) == 0
    assert "by another network: skipped" in capsys.readouterr().err
    run_main("demo", "--phantom", "--write", same_name_directory)
    assert run_main("segment", same_name_directory, "-o", output_directory) == 1
    assert "is no result for" in capsys.readouterr().err


def test_label_map_is_skipped_only_for_same_image_hash(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(segmentation_export, "segment", lambda *_: segment_demo_ct()[1])
    cts = [
        shutil.copy(get_resource_path("resources", "demo-neck.nrrd"), tmp_path / f"{n}.nrrd")
        for n in "ab"
    ]
    assert run_main("segment", cts[0], "-o", tmp_path / "out") == 0
    assert run_main("segment", *cts, "-o", tmp_path / "out") == 0
    assert "a_levels.nii.gz is done: skipped" in (stderr := capsys.readouterr().err)
    assert "1 drawn, 1 skipped" in stderr
    cts[1].write_bytes(b"another scan")
    assert run_main("segment", *cts, "-o", tmp_path / "out") == 1
    assert "1 of 2 CTs failed" in capsys.readouterr().err
