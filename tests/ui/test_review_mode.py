"""The peer review mode, driven as a user would."""

from PySide6.QtCore import Qt

from lymphplanner import Level
from tests.support.layout import find_clipped_widgets
from tests.support.pdf import read_pdf_pages
from tests.support.review import make_ctv, write_dose


def start_review(user, neck):
    user.case.import_structures([make_ctv(neck, user.case.selected, without="R-III")])
    controller = user.window.review
    controller.action.trigger()
    user.wait_until(lambda: controller.review)
    return controller


def test_finding_is_one_click_from_image_and_changes_nothing(user_with_plan, neck):
    user, controller = user_with_plan, start_review(user_with_plan, neck)
    findings, state, view_state = (
        controller.panel.findings,
        user.case.state,
        user.window.viewer.state,
    )
    assert findings.item(0).text().startswith("R-III") and not user.window.steps.isVisible()
    user.click_widget(findings.viewport(), findings.visualItemRect(findings.item(0)).center())
    assert user.case.snapshot().find_level_at(view_state.crosshair_index) == Level.parse("R-III")
    names = {layer.name for layer in view_state.outline_layers}
    assert "CTV_56" in names and "CTV_5600" not in names
    assert user.case.state is state
    user.click_widget(controller.panel.back)
    assert user.window.steps.isVisible()
    assert {layer.name for layer in view_state.outline_layers} > {
        target.name for target in user.case.targets if target.is_final and not target.mask.is_empty
    }


def test_dose_is_displayed_reported_and_dropped_with_case(user_with_plan, neck, tmp_path):
    user, controller = user_with_plan, start_review(user_with_plan, neck)
    panel, view_state = controller.panel, user.window.viewer.state
    user.click_widget(panel.load_dose)
    user.choose_path(write_dose(tmp_path / "RD.dcm", neck.ct))
    user.wait_until(lambda: controller.review.dose)
    assert len(view_state.image_layers) == 2 and view_state.legend.title == "Dose"
    assert "53.2 Gy" in {layer.name for layer in view_state.outline_layers}
    assert panel.dvhs.plot.listDataItems() and panel.dvhs.table.topLevelItem(0).text(1) == "57.0"
    view_state.hovered.emit((10.0, 0.0, 60.0))
    assert panel.dose_readout.text() == "57.0 Gy"
    assert not find_clipped_widgets(user)
    user.click_widget(panel.save_report)
    user.choose_path(tmp_path / "review.pdf")
    assert "R-III (guideline" in read_pdf_pages(tmp_path / "review.pdf")[0]
    user.window.session.set_case(None)
    assert (controller.review, view_state.image_layers, controller.is_active) == (None, (), False)


def test_review_follows_findings_and_ctv_choice(user_with_plan, neck):
    user, controller = user_with_plan, start_review(user_with_plan, neck)
    user.case.set_positive("L-II,R-III")
    user.wait_until(lambda: controller.panel.findings.item(0).text().startswith("R-III (positive)"))
    controller.panel.ctvs.table.topLevelItem(0).setCheckState(0, Qt.CheckState.Unchecked)
    assert controller.review is None and "check its CTVs" in controller.panel.message.text()
