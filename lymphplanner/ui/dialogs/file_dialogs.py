"""Non-blocking file dialogs. Each opens in the directory last used with its `purpose` key."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from PySide6.QtWidgets import QFileDialog, QWidget

from lymphplanner.ui import preferences


def choose_directory(
    parent: QWidget, title: str, purpose: str, callback: Callable[[Path], Any]
) -> None:
    dialog = _create_file_dialog(parent, title, purpose, "", lambda paths: callback(paths[0]))
    dialog.setFileMode(QFileDialog.FileMode.Directory)
    dialog.open()


def choose_files(
    parent: QWidget,
    title: str,
    purpose: str,
    name_filter: str,
    callback: Callable[[list[Path]], Any],
    *,
    multiple: bool = False,
) -> None:
    dialog, mode = (
        _create_file_dialog(parent, title, purpose, name_filter, callback),
        QFileDialog.FileMode,
    )
    dialog.setFileMode(mode.ExistingFiles if multiple else mode.ExistingFile)
    dialog.open()


def choose_output_file(
    parent: QWidget, title: str, purpose: str, name: str, callback: Callable[[Path], Any]
) -> QFileDialog:
    suffix = Path(name).suffix
    dialog = _create_file_dialog(
        parent, title, purpose, f"*{suffix}", lambda paths: callback(paths[0])
    )
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setDefaultSuffix(suffix[1:])
    dialog.selectFile(name)
    dialog.open()
    return dialog


def _create_file_dialog(
    parent: QWidget,
    title: str,
    purpose: str,
    name_filter: str,
    callback: Callable[[list[Path]], Any],
) -> QFileDialog:
    dialog = QFileDialog(
        parent.window(), title, str(preferences.get_last_directory(purpose)), name_filter
    )

    def on_finished(result: int) -> None:
        paths = [Path(name) for name in dialog.selectedFiles()]
        dialog.deleteLater()
        if result and paths:
            preferences.write_preference(f"folders/{purpose}", str(paths[0].parent))
            callback(paths)

    dialog.finished.connect(on_finished)
    return dialog
