"""Generate the tutorial's screenshots from the demo patient, with two synthetic GTVs.

xvfb-run -s "-screen 0 1366x768x24" python -m docs.make_images
"""

import os
import sys
import tempfile
from pathlib import Path

from PIL import Image

from lymphplanner import Level, Side, open_ct, segment, write_demo
from lymphplanner.dicom.roi import Roi, RoiKind
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.ui import preferences
from lymphplanner.ui.application import start_application
from tests.support.environment import make_isolated_environment
from tests.support.scripted_user import ScriptedUser
from tests.support.synthetic_nodes import make_ellipsoid

IMAGE_DIRECTORY = Path(__file__).parent / "images"


def save_screenshot(user, widget, name):
    user.window.viewer.message.hide()
    user.wait_until_idle()
    path = IMAGE_DIRECTORY / f"{name}.png"
    widget.grab().save(str(path))
    with Image.open(path) as image:
        quantized = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3)
    quantized.save(path, optimize=True)


def write_demo_with_gtvs(directory):
    """Write the demo CT and an RTSTRUCT with a left tonsil primary and a left level II node."""
    write_demo(directory)
    ct = open_ct(directory)
    grid = ct.volume.grid
    level_ii = segment(ct.volume).levels[Level.parse("L-II")]
    x, y, z = level_ii.centroid_lps
    primary = make_ellipsoid(grid, (x - 22, y - 18, z), (7, 9, 13))
    node = make_ellipsoid(grid, (x + 1, y - 3, z), (7, 9, 12))
    rois = [Roi("GTVp", primary, kind=RoiKind.GTV), Roi("GTVn", node, kind=RoiKind.GTV)]
    write_rtstruct(directory / "RS.dcm", ct, rois)


def main(patient_directory):
    write_demo_with_gtvs(patient_directory)
    preferences.write_preference("disclaimer_read", True)
    preferences.write_preference("folders/export", "/srv/planning/import")
    _, window = start_application(None)
    sys.excepthook = sys.__excepthook__
    user = ScriptedUser(window)
    user.drop_path(patient_directory)
    user.select_option(window.tumour.site, "Tonsil")
    user.click_widget(window.tumour.t_category.buttons["T2"])
    (notice,) = (each for each in window.notices.by_key.values() if "Import…" in each.buttons)
    user.click_widget(notice.buttons["Import…"])
    user.click_dialog_button("Import")
    save_screenshot(user, window.findings, "proposal")

    user.click_widget(window.findings.proposal.confirm)
    user.click_widget(window.findings.burdens[Side.LEFT].extranodal.buttons["No"])
    user.click_structure("GTVn")
    user.wait_until(lambda: user.case.selected in window.combinations.parotid_estimates.texts)
    save_screenshot(user, window, "window")

    user.trigger_command("Export…")
    user.toggle_check_box(user.find_dialog().reviewed)
    save_screenshot(user, user.find_dialog(), "export")
    user.click_dialog_button("Cancel")

    user.click_widget(window.top_bar.colours.buttons["Level"])
    for target in user.session.derived.targets:
        user.session.set_visible(target.name, False)
    user.click_structure("LN_Neck_III_L")
    user.press_keys("D")
    upper = user.case.structures["LN_Neck_II_L"].mask
    x, y, _ = user.case.structures["LN_Neck_III_L"].mask.centroid_lps
    z = user.case.grid.slab_edges_mm[upper.box[0].start]
    user.drag_through_points(user.coronal, [(x, y, z), (x, y, z - 6)], release=False)
    save_screenshot(user, window.viewer.parentWidget(), "editing")
    window.session.set_case(None)
    window.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        os.environ.update(make_isolated_environment(Path(name)))
        main(Path(name) / "demo")
