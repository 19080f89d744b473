"""A driver that operates the main window through mouse and key events."""

import time

from PySide6.QtCore import QEvent, QEventLoop, QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QKeySequence, QMouseEvent, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QDialog, QFileDialog, QLineEdit

from lymphplanner.anatomy.levels import Level
from lymphplanner.ui.panels.structure_list import NAME_COLUMN
from lymphplanner.ui.viewer.geometry import Plane

LEFT, MIDDLE, RIGHT = (
    Qt.MouseButton.LeftButton,
    Qt.MouseButton.MiddleButton,
    Qt.MouseButton.RightButton,
)
NO_BUTTON = Qt.MouseButton.NoButton
NO_MODIFIER, SHIFT, CTRL = (
    Qt.KeyboardModifier.NoModifier,
    Qt.KeyboardModifier.ShiftModifier,
    Qt.KeyboardModifier.ControlModifier,
)


class ScriptedUser:
    def __init__(self, window):
        self.window, self.session = window, window.session
        self.axial, self.coronal, self.sagittal = (window.viewer.views[plane] for plane in Plane)
        self.click_count = 0

    @property
    def case(self):
        return self.session.case

    def wait_until(self, condition, timeout_s=120):
        deadline, loop = time.monotonic() + timeout_s, QEventLoop()
        while True:
            QTimer.singleShot(2, loop.quit)
            loop.exec()
            if condition():
                return
            assert time.monotonic() < deadline, f"The condition was not met within {timeout_s} s."

    def wait_until_idle(self):
        self.wait_until(lambda: self.session.jobs.is_idle)

    def drop_path(self, path, *, wait=True):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path))])
        for kind in (QDragEnterEvent, QDropEvent):
            event = kind(QPointF(600, 400), Qt.DropAction.CopyAction, data, LEFT, NO_MODIFIER)
            QApplication.sendEvent(self.window, event)
        if wait:
            self.wait_until_idle()

    def click_widget(self, widget, position=None, *, wait=True):
        assert widget.isVisible() and widget.isEnabled()
        self.click_count += 1
        QTest.mouseClick(widget, LEFT, NO_MODIFIER, position or widget.rect().center())
        if wait:
            self.wait_until_idle()

    def hover_widget(self, widget, position):
        event = QMouseEvent(
            QEvent.Type.MouseMove,
            position,
            widget.mapToGlobal(position),
            NO_BUTTON,
            NO_BUTTON,
            NO_MODIFIER,
        )
        QApplication.sendEvent(widget, event)

    def toggle_check_box(self, box):
        self.click_widget(box, QPoint(8, box.height() // 2))

    def select_option(self, combo_box, text):
        self.click_widget(combo_box)
        row_index = next(
            i for i in range(combo_box.count()) if combo_box.itemText(i).startswith(text)
        )
        index = combo_box.model().index(row_index, 0)
        combo_box.view().scrollTo(index)
        position = combo_box.view().visualRect(index).center()
        for step in (QPoint(30, 0), QPoint()):  # Qt ignores a release before a mouse move.
            self.move_mouse(combo_box.view(), position + step)
        self.click_widget(combo_box.view().viewport(), position)
        assert combo_box.currentText().startswith(text)

    def type_text(self, field, text):
        """Replace the content of `field` with `text`, without pressing Enter."""
        self._focus_widget(field)
        field.selectAll()
        QTest.keyClicks(field, text)
        self.wait_until_idle()

    def _focus_widget(self, widget):
        widget.activateWindow()
        widget.setFocus()
        self.wait_until(widget.hasFocus, 10)

    def press_keys(self, key_sequence):
        self._focus_widget(self.axial)
        QTest.keySequence(self.axial, QKeySequence(key_sequence))
        self.wait_until_idle()

    def trigger_command(self, text):
        action = self.window.menus.actions.get(text) or self.window.edit_toolbar.commands[text]
        assert action.isEnabled()
        action.trigger()
        self.wait_until_idle()

    def find_dialog(self, kind=QDialog):
        visible_dialogs = [
            dialog for dialog in self.window.findChildren(kind) if dialog.isVisible()
        ]
        return visible_dialogs[-1] if visible_dialogs else None

    def click_dialog_button(self, text):
        self.click_widget(self.find_dialog().buttons[text])

    def choose_path(self, path):
        dialog = self.find_dialog(QFileDialog)
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()
        self.wait_until_idle()

    def enter_tumour(self, site="Tonsil", t_category="T2", side="Left", crosses="No"):
        step = self.window.tumour
        self.select_option(step.site, site)
        self.click_widget(step.t_category.buttons[t_category])
        self.click_widget(step.side.buttons[side])
        if crosses:
            self.click_widget(step.midline.buttons[crosses])

    def click_diagram(self, level):
        diagram = self.window.findings.diagram
        self.click_widget(diagram, diagram.get_label_position(Level.parse(level)).toPoint())

    def click_structure(self, name, column=NAME_COLUMN):
        tree = self.window.structure_panel.structures
        index = tree.indexFromItem(tree.items_by_name[name], column)
        tree.scrollTo(index)
        self.click_widget(tree.viewport(), tree.visualRect(index).center())

    def send_mouse_event(
        self,
        view,
        kind,
        position_px,
        button=NO_BUTTON,
        held_buttons=NO_BUTTON,
        modifiers=NO_MODIFIER,
    ):
        viewport, position_px = view.viewport(), QPointF(position_px)
        event = QMouseEvent(
            kind, position_px, viewport.mapToGlobal(position_px), button, held_buttons, modifiers
        )
        QApplication.sendEvent(viewport, event)

    def move_mouse(self, view, position_px, held_buttons=NO_BUTTON, modifiers=NO_MODIFIER):
        self.send_mouse_event(
            view, QEvent.Type.MouseMove, position_px, NO_BUTTON, held_buttons, modifiers
        )

    def drag_mouse(self, view, path_px, button=LEFT, modifiers=NO_MODIFIER, *, release=True):
        self.move_mouse(view, path_px[0])
        self.send_mouse_event(
            view, QEvent.Type.MouseButtonPress, path_px[0], button, button, modifiers
        )
        for position_px in path_px[1:]:
            self.move_mouse(view, position_px, button, modifiers)
        if release:
            self.release_mouse(view, path_px[-1], button)

    def release_mouse(self, view, position_px, button=LEFT):
        self.send_mouse_event(view, QEvent.Type.MouseButtonRelease, position_px, button)
        self.wait_until_idle()

    def drag_through_points(self, view, path_lps, **options):
        self.drag_mouse(view, [view.to_px(tuple(point)) for point in path_lps], **options)

    def scroll_wheel(self, view, notches, modifiers=NO_MODIFIER, position_px=None):
        viewport = view.viewport()
        position_px, angle_delta = (
            QPointF(position_px or viewport.rect().center()),
            QPoint(0, round(120 * notches)),
        )
        geometry = position_px, viewport.mapToGlobal(position_px), QPoint(), angle_delta
        phase = Qt.ScrollPhase.NoScrollPhase
        QApplication.sendEvent(viewport, QWheelEvent(*geometry, NO_BUTTON, modifiers, phase, False))
