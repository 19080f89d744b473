"""The dialog in which a registration is computed, adjusted, judged and accepted."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QGridLayout, QLineEdit, QPushButton, QWidget

from lymphplanner.imaging.image import Modality
from lymphplanner.planning.images import queries, registering
from lymphplanner.planning.secondary_image import ImageRegistration
from lymphplanner.progress import Progress
from lymphplanner.ui.dialogs.file_dialogs import choose_files
from lymphplanner.ui.images.image_dialog import ImageDialog
from lymphplanner.ui.layouts import STRETCH, create_row
from lymphplanner.ui.session import Session
from lymphplanner.ui.widgets import create_button, create_label, create_spin_box, set_text_or_hide

_STEP_TEXTS = (
    ("Right", "Left"),
    ("Anterior", "Posterior"),
    ("Inferior", "Superior"),
    ("Chin up", "Chin down"),
    ("Tilt right", "Tilt left"),
    ("Turn right", "Turn left"),
)
"""The negative and the positive step along, then about, each LPS axis."""


class RegistrationDialog(ImageDialog):
    def __init__(self, session: Session, parent: QWidget, name: str) -> None:
        super().__init__(session, parent, "Registration", name, 470)
        self._pending_motion = np.zeros(6)
        self.verdict, self.details = (
            create_label(kind="heading", wrap=True),
            create_label(wrap=True),
        )
        self.warnings = create_label(kind="warning", wrap=True)
        self.flexion_hint = create_label(
            "If the neck is bent differently, choose Deformable.", "muted"
        )
        self.reason = QLineEdit(placeholderText="Why is it good enough?", maxLength=200)
        self.step = create_spin_box(2, 0.5, 50, "mm or °", 1)
        self.step.setAccessibleName("Step")
        self.methods = {
            text: create_button(text, callback)
            for text, callback in (
                ("Rigid", self.register_image),
                ("Deformable", partial(self.register_image, deformable=True)),
                ("From a REG file…", self._choose_file),
            )
        }
        self.steps: dict[str, QPushButton] = {}
        grid = QGridLayout()
        grid.setSpacing(3)
        for axis, texts in enumerate(_STEP_TEXTS):
            for column, text in enumerate(texts):
                move = partial(self._move_image, axis, 2 * column - 1)
                self.steps[text] = create_button(text, move, "choice")
                grid.addWidget(self.steps[text], axis % 3, 2 * (axis // 3) + column)
        self.create_layout(
            self.verdict,
            self.details,
            self.warnings,
            create_label(
                "Compare the vertebrae and the airway in all three views.", "muted", wrap=True
            ),
            self.flexion_hint,
            STRETCH,
            create_row(*self.methods.values()),
            create_row(create_label("Move the image by hand, in steps of"), self.step, STRETCH),
            grid,
            self.reason,
            buttons={"Accept": self._accept_registration},
            close_text="Close",
        )
        self.buttons["Accept"].setDefault(False)

    def update_contents(self) -> None:
        state = self.case.state
        registration = queries.get_registration(state, self.name)
        registered_name = queries.get_registered_name(state, self.name)
        quality, is_busy = registration.quality if registration else None, not self.runner.is_idle
        verdict, details = "Not registered", ""
        if registration:
            status = "accepted" if registration.is_accepted else "not accepted yet"
            verdict = f"{registration.method.value[0].upper()}{registration.method.value[1:]}"
            verdict += f": {status}" if quality else ""
            details = f"{quality.format_summary()}." if quality else "No registration is needed."
        if registered_name != self.name:
            details += f" The PET follows its own CT, {registered_name}."
        self.verdict.setText("Registering…" if is_busy else verdict)
        self.details.setText(details.strip())
        set_text_or_hide(self.warnings, " ".join(quality.warnings if quality else ()))
        is_open = registration is not None and not registration.is_accepted
        self.reason.setVisible(is_open and bool(quality and quality.is_poor))
        self.buttons["Accept"].setEnabled(is_open and not is_busy)
        modality = state.secondary_images[registered_name].reference.modality
        self.methods["Deformable"].setEnabled(modality is Modality.CT)
        is_rigid = (
            registration is not None and registration.transform.rigid is registration.transform
        )
        self.flexion_hint.setVisible(is_open and is_rigid and modality is Modality.CT)

    def register_image(self, *, deformable: bool = False) -> None:
        self._pending_motion[:] = 0
        arguments = self.case.state, self.name
        self._submit_task(
            partial(registering.compute_registration, *arguments, deformable=deformable)
        )

    def display_error(self, error: Exception) -> None:
        self._pending_motion[:] = 0
        super().display_error(error)
        self.update_contents()

    def _choose_file(self) -> None:
        def read_file(paths: list[Path]) -> None:
            state = self.case.state
            self._submit_task(lambda _: registering.read_registration(state, self.name, paths[0]))

        choose_files(self, "Open a DICOM REG file", "images", "All files (*)", read_file)

    def _move_image(self, axis: int, sign: int) -> None:
        """Clicks that arrive during a computation are summed."""
        self._pending_motion[axis] += sign * self.step.value()
        state, (translation_mm, angles_degrees) = (
            self.case.state,
            self._pending_motion.reshape(2, 3).tolist(),
        )
        self._submit_task(
            lambda _: registering.compute_adjusted_registration(
                state, self.name, translation_mm, angles_degrees
            )
        )

    def _submit_task(self, task: Callable[[Progress], ImageRegistration]) -> None:
        set_text_or_hide(self.error_label, "")
        self.runner.submit_job(task, self._store_registration)
        self.update_contents()

    def _store_registration(self, registration: ImageRegistration) -> None:
        self._pending_motion[:] = 0
        self.case.images.set_registration(self.name, registration)

    def _accept_registration(self) -> None:
        reason = "" if self.reason.isHidden() else self.reason.text()
        self.case.images.accept_registration(self.name, reason)
        self.accept()
