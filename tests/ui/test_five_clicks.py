"""From a real CT with its structure set, the site and the T category, to a three-dose export."""

import subprocess
import tarfile

import pytest

from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.imaging.mask import Mask
from tests.support.dicom import find_tool
from tests.support.layout import find_clipped_widgets


@pytest.mark.parametrize(
    ("archive_name", "site", "t_category", "gtv_names", "expected_levels"),
    [
        ("neck-ct/0522c0002.tar.xz", "Base of tongue", "T4", ["GTV"], {"R-II", "R-III", "L-II"}),
        ("clinical/HN-CHUM-017.tar.bz2", "Tonsil", "T2", ["GTVt", "GTVn"], {"R-II"}),
    ],
    ids=["0522c0002", "HN-CHUM-017"],
)
def test_five_clicks_export_targets_that_contain_every_gtv(
    scripted_user, shared_data, tmp_path, archive_name, site, t_category, gtv_names, expected_levels
):
    user, window = scripted_user, scripted_user.window
    with tarfile.open(shared_data / archive_name) as archive:
        archive.extractall(tmp_path / "patient", filter="data")
    user.drop_path(tmp_path / "patient")
    user.select_option(window.tumour.site, site)
    user.click_widget(window.tumour.t_category.buttons[t_category])

    user.click_count = 0
    (offer,) = (each for each in window.notices.by_key.values() if "Import…" in each.buttons)
    user.click_widget(offer.buttons["Import…"])
    user.click_dialog_button("Import")
    assert find_clipped_widgets(user) == []
    user.click_widget(window.findings.proposal.confirm)
    assert find_clipped_widgets(user) == []
    user.click_widget(window.top_bar.export)
    user.click_dialog_button("Export")
    assert user.click_count == 5

    assert set(map(str, user.case.clinical.positive_levels)) == expected_levels
    (path,) = (tmp_path / "export").glob("*.dcm")
    masks = {roi.name: roi.mask for roi in read_rtstruct(path, user.case.ct)}
    gtvs = Mask.from_union(user.case.grid, (masks[name] for name in gtv_names))
    assert gtvs.volume_cc > 30
    for dose_cgy in (7000, 6300, 5600):
        assert (gtvs - masks[f"CTV_{dose_cgy}"]).is_empty
        assert (masks[f"CTV_{dose_cgy}"] - masks[f"PTV_{dose_cgy}"]).is_empty
    assert masks["CTV_7000"].volume_cc < masks["CTV_6300"].volume_cc < masks["CTV_5600"].volume_cc
    report = subprocess.check_output(
        [find_tool("pdftotext"), path.with_suffix(".pdf"), "-"], text=True
    )
    assert "PTV_7000" in report
