"""Timings of the window under scripted input, each until the result has been painted."""

import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from PySide6.QtCore import QPointF

from benchmarks.everything.inputs import NODE_LPS
from benchmarks.window import STATISTICS, WindowBenchmark, measure_startup
from lymphplanner import Level
from lymphplanner.ui import application
from tests.support.scripted_user import ScriptedUser

R_II = Level.parse("R-II")


class MeteredWindow(WindowBenchmark):
    """Starts a window, and passes what `WindowBenchmark` measures to the meter."""

    def __init__(self, meter):
        qt, window = application.start_application(None)
        sys.excepthook = sys.__excepthook__
        super().__init__(qt, ScriptedUser(window), meter.clock)
        self.meter = meter
        self.user.wait_until_idle()

    def record_timing(self, name, seconds, statistic="median"):
        way = None if statistic == "median" else f"Window, {statistic}"
        self.meter.report_measurement(name, STATISTICS[statistic](seconds), interface=way)

    @contextmanager
    def measure_step(self, feature):
        with self.meter.measure_once(feature):
            yield
            self.user.wait_until_idle()
        if dialog := self.user.find_dialog():
            assert dialog.windowTitle() != "LymphPlanner", dialog.heading.text()
            assert not dialog.error_label.isVisible(), dialog.error_label.text()


def measure_start(meter):
    meter.report_measurement("Window up", *measure_startup(meter.cpu))
    timed = MeteredWindow(meter)
    with timed.measure_step("Open the demo patient"):
        timed.user.trigger_command("Open the demo patient")
    with timed.measure_step("Open the tutorial"):
        timed.user.trigger_command("Tutorial")


def measure_ct(meter):
    timed = MeteredWindow(meter)
    user = timed.user
    timed.measure_opening(Path("ct").resolve())
    timed.measure_clicks()
    timed.measure_viewing()
    with timed.measure_step("Smooth a level"):
        user.press_keys("S")
    with timed.measure_step("Undo"):
        user.press_keys("Ctrl+Z")
    user.trigger_command("Import a structure set…")
    with timed.measure_step("Read 20 ROIs"):
        user.choose_path(Path("old.dcm").resolve())
        user.click_dialog_button("Import")
    timed.measure_writing(Path("export").resolve())


def measure_patient(meter):
    timed = MeteredWindow(meter)
    timed.user.drop_path(Path("ct").resolve())
    for measure in (_measure_targets, _measure_pet, _measure_review, _measure_rescan):
        measure(timed, timed.user, timed.user.window)


def _measure_targets(timed, user, window):
    user.select_option(window.tumour.site, "Tonsil")
    user.click_widget(window.tumour.t_category.buttons["T2"])
    user.trigger_command("Import a structure set…")
    with timed.measure_step("Import 40 ROIs"):
        user.choose_path(Path("RS.dcm").resolve())
        user.click_dialog_button("Import")
    with timed.measure_step("Confirm it, to all targets"):
        user.click_widget(window.findings.proposal.confirm)
    user.click_structure("CTV_5600")
    user.press_keys("B")
    start_px, times_s = user.axial.to_px(tuple(user.case.level_masks[R_II].centroid_lps)), []
    for offset_px in range(0, 100, 10):
        path = [start_px + QPointF(offset_px, y_px) for y_px in (0, 120)]
        user.drag_mouse(user.axial, path, release=False)
        release = partial(user.release_mouse, user.axial, path[-1])
        times_s.append(timed.time_action(release))
    assert user.case.state.adjustments.edits
    timed.record_timing("Brush stroke on a target, to updated targets", times_s)


def _measure_pet(timed, user, window):
    timed.measure_slice_change("Slice change, with targets")
    with timed.measure_step("Add a PET, in SUV"):
        window.images.add_path(Path("pet").resolve())
    timed.measure_slice_change("Slice change, with targets and PET")
    with timed.measure_step("PET findings"):
        window.images.commands["PET findings…"].trigger()
    user.find_dialog().reject()
    window.images.commands["Remove the image"].trigger()


def _measure_review(timed, user, window):
    with timed.measure_step("Review with a dose"):
        window.review.action.trigger()
        window.review.load_dose(Path("RD.dcm").resolve())
        user.wait_until(lambda: window.review.review and window.review.review.dose)
    timed.measure_slice_change("Slice change, with a dose")
    window.review.action.trigger()


def _measure_rescan(timed, user, window):
    with timed.measure_step("Rigid registration"):
        window.images.add_path(Path("rescan").resolve())
    with timed.measure_step("Deformable registration"):
        user.click_widget(user.find_dialog().methods["Deformable"])
    user.click_dialog_button("Accept")
    window.images.commands["Remove the image"].trigger()
    user.trigger_command("Replan on a new CT…")
    with timed.measure_step("Replan"):
        user.choose_path(Path("rescan").resolve())
    assert user.find_dialog().buttons["Accept the registration"].isEnabled()


def measure_contours(meter):
    timed = MeteredWindow(meter)
    user, dataset = timed.user, str(Path("dataset").resolve())
    user.trigger_command("Evaluate on your contours…")
    dialog = user.find_dialog()
    user.click_widget(dialog.tested.buttons["A second set of contours"])
    for field in (dialog.dataset, dialog.other):
        field.setText(dataset)
    dialog.directory_field.setText(str(Path("evaluation").resolve()))
    with timed.measure_step("Compare two sets of contours"):
        user.click_dialog_button("Next")
        user.click_dialog_button("Evaluate")


def measure_cohort(meter):
    timed = MeteredWindow(meter)
    user = timed.user
    user.trigger_command("Fit to your patients…")
    user.find_dialog().add_tables([Path("cohort.csv").resolve()])
    user.find_dialog().directory_field.setText(str(Path("model").resolve()))
    with timed.measure_step("Fit a one-sided model, with plots"):
        user.click_dialog_button("Start")


def measure_node(meter):
    timed = MeteredWindow(meter)
    user = timed.user
    user.drop_path(Path("arterial").resolve())
    user.press_keys("N")
    user.axial.set_crosshair(NODE_LPS)
    dialog = user.window.nodes.show_node_dialog()
    with timed.measure_step("Outline a node"):
        user.drag_through_points(user.axial, [NODE_LPS])
    user.click_widget(dialog.save)
    with timed.measure_step("1,409 features"):
        user.choose_path(Path("features.csv").resolve())
    scoring = dialog.scoring
    scoring.load_classifier(Path("classifier").resolve())
    user.click_widget(scoring.phase.buttons["Arterial"])
    user.click_widget(scoring.browse)
    user.choose_path(Path("venous").resolve())
    with timed.measure_step("Register two phases and score"):
        user.click_widget(scoring.run)
    assert scoring.score


def measure_staging(meter):
    timed = MeteredWindow(meter)
    user = timed.user
    user.window.nodes.commands["Nodal staging score…"].trigger()
    dialog = user.find_dialog()
    user.click_widget(dialog.open_table)
    with timed.measure_step("Fit the staging score"):
        user.choose_path(Path("registry.csv").resolve())
    assert dialog.fit
