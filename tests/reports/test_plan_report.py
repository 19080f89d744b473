"""The layout and the fonts of the plan report."""

import subprocess
import unicodedata
from dataclasses import replace

from lymphplanner.anatomy.levels import PREDICTED_LEVELS, Level
from lymphplanner.planning.structures.structure import Role
from lymphplanner.reports.plan_report import write_report
from tests.support.pdf import read_pdf_pages


def test_report_renders_names_in_any_script_as_literal_text(tonsil_case, tmp_path):
    names = ["Müller", "Иванов", "山田", "김민수", "สมชาย", "कमल", "#pagebreak()*x*<b>"]
    right_to_left = ["כהן", "محمد"]
    patient = replace(tonsil_case.ct.patient, name="=".join(names[:3]))
    tonsil_case.store.state = replace(
        tonsil_case.state, ct=replace(tonsil_case.ct, patient=patient)
    )
    tonsil_case.set_reviewer(" ".join(names[3:] + right_to_left))
    write_report(tmp_path / "r.pdf", tonsil_case)
    text = unicodedata.normalize("NFKC", read_pdf_pages(tmp_path / "r.pdf")[0])
    assert not [name for name in names + right_to_left if name not in text]
    fonts = subprocess.run(["pdffonts", tmp_path / "r.pdf"], capture_output=True, text=True).stdout
    assert all(script in fonts for script in ("CJK", "Thai", "Devanagari", "Hebrew", "Arabic"))


def test_report_with_many_departures_fits_two_pages(tonsil_case, neck_phantom, tmp_path):
    tonsil_case.set_positive("L-II,L-III,R-II,R-IVa,R-Vb")
    tonsil_case.replace_masks(
        {k.roi_name: neck_phantom.make_sphere(38, -9, 90, 9) for k in PREDICTED_LEVELS}
    )
    for level in sorted(tonsil_case.selected)[2:]:
        tonsil_case.tick(level, False, "treated before")
    write_report(tmp_path / "r.pdf", tonsil_case)
    assert len(read_pdf_pages(tmp_path / "r.pdf")) == 2


def test_report_shows_doses_fractions_edits_and_levels_without_contour(
    tonsil_case, neck_phantom, tmp_path
):
    tonsil_case.add_structure("GTVp", Role.PRIMARY_GTV, neck_phantom.make_sphere(22, -34, 60, 6))
    added = neck_phantom.make_sphere(20, 40, 60, 5)
    tonsil_case.replace_masks({"CTV_7000": tonsil_case.snapshot().get_mask("CTV_7000") | added})
    tonsil_case.set_dose_level(Level.parse("R-III"), 63)
    tonsil_case.tick(Level.parse("L-IX"), True)
    write_report(tmp_path / "r.pdf", tonsil_case)
    text = " ".join(" ".join(read_pdf_pages(tmp_path / "r.pdf")).split())
    treated, _, untreated = text.partition("Treated")[2].partition("Selected, but without")
    assert "L-IX" not in treated and untreated.startswith(" a contour and in no target: L-IX")
    edit = f"CTV_7000 (+{added.volume_cc:.1f}, -0.0)"
    layout = subprocess.check_output(["pdftotext", "-layout", tmp_path / "r.pdf", "-"], text=True)
    for phrase in ("L-IX no contour", "R-III 63 Gy", "R-IIb 56 Gy", "35 x 1.80 Gy", edit):
        assert phrase in " ".join(layout.split())
