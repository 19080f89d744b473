"""A change repaints the widgets that display it, and no others."""

import pytest
from PySide6.QtCore import QEvent, QObject

from lymphplanner.anatomy.levels import Level
from lymphplanner.planning import suggestion_cache
from lymphplanner.planning.suggestion import suggest
from lymphplanner.risk.findings import Status


class PaintRecorder(QObject):
    """Records which of `widgets`, given by name, receive a paint event."""

    def __init__(self, widgets):
        super().__init__()
        self.painted_names = set()
        self._names_by_widget = {widget: name for name, widget in widgets.items()}
        for widget in widgets.values():
            widget.installEventFilter(self)

    def eventFilter(self, watched, event):
        if event.type() is QEvent.Type.Paint:
            self.painted_names.add(self._names_by_widget[watched])
        return False


@pytest.mark.parametrize(
    ("command", "expected_names"),
    [
        (lambda case: case.set_reviewed("LN_Neck_II_R", True), {"list"}),
        (lambda case: case.visibility.set_visible("LN_Neck_II_R", False), {"list", "axial"}),
        (lambda case: case.tick(Level.parse("R-III"), False), {"list", "axial"}),
        (
            lambda case: case.mark(Level.parse("R-II"), Status.POSITIVE),
            {"list", "axial", "diagram", "risk bars"},
        ),
    ],
    ids=["review", "visibility", "selection", "finding"],
)
def test_command_repaints_only_dependent_widgets(user_with_plan, command, expected_names):
    window = user_with_plan.window
    window.viewer.message.hide()
    user_with_plan.wait_until_idle()
    user_with_plan.wait_until_idle()
    recorder = PaintRecorder(
        {
            "list": window.structure_panel.structures.viewport(),
            "axial": user_with_plan.axial.viewport(),
            "diagram": window.findings.diagram,
            "risk bars": window.risk.bars,
        }
    )
    command(user_with_plan.case)
    user_with_plan.wait_until_idle()
    user_with_plan.wait_until_idle()
    assert recorder.painted_names == expected_names


def test_click_uses_suggestion_prefetched_by_hover(user_with_plan, monkeypatch):
    user, diagram = user_with_plan, user_with_plan.window.findings.diagram
    level, state = Level.parse("R-III"), user.case.state
    user.hover_widget(diagram, diagram.get_label_position(level).toPoint())
    user.wait_until_idle()
    assert user.case.state is state
    monkeypatch.delattr(suggestion_cache, "build_suggestion")
    user.click_diagram("R-III")
    expected = suggest(user.case.clinical, user.case.policy)
    assert level in user.case.clinical.positive_levels
    assert user.case.suggestion.combinations == expected.combinations


def test_the_view_is_current_after_a_slice_change_and_a_pan_in_one_frame(user_with_plan):
    user, view = user_with_plan, user_with_plan.axial
    user.window.session.activate_structure("LN_Neck_II_L", reveal=True)
    view.zoom_by(3)
    user.wait_until_idle()
    view.grab()
    view.step_slices(-12)
    view.translate(8 / view.px_per_mm, 0)
    cached_image = view.grab().toImage()
    for item in view.scene().items():
        item.update()
    assert cached_image == view.grab().toImage()
