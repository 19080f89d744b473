import gc

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

from lymphplanner.segmentation import pipeline
from lymphplanner.ui import preferences
from lymphplanner.ui.main_window import MainWindow
from lymphplanner.ui.theme import apply_theme
from tests.support.box_phantom import BoxPhantom
from tests.support.scripted_user import ScriptedUser


@pytest.fixture(scope="session")
def neck(tmp_path_factory):
    return BoxPhantom(tmp_path_factory.mktemp("boxes") / "ct")


@pytest.fixture(scope="session")
def applied_theme(qapp):
    apply_theme(qapp)


@pytest.fixture
def scripted_user(applied_theme, qtbot, tmp_path, isolated_home):
    """A scripted user with an empty main window. `qtbot` fails the test if any slot raises."""
    preferences.write_preference("disclaimer_read", True)
    preferences.write_preference("folders/export", str(tmp_path / "export"))
    gc.disable()  # As in the application, Qt objects must be destroyed in the UI thread.
    window = MainWindow()
    window.show()
    user = ScriptedUser(window)
    user.wait_until_idle()
    yield user
    user.wait_until_idle()
    window.session.set_case(None)
    window.close()
    user.wait_until_idle()
    window.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    gc.collect(1)
    gc.enable()


@pytest.fixture
def box_segmentation(neck, monkeypatch):
    """Replace the segmentation model's output with box-shaped levels."""
    monkeypatch.setattr(pipeline, "segment", lambda *_: neck.segmentation)


@pytest.fixture
def user_with_ct(scripted_user, neck, box_segmentation):
    scripted_user.drop_path(neck.directory)
    return scripted_user


@pytest.fixture
def user_with_plan(user_with_ct):
    """A scripted user whose open case is a left T2 tonsil tumour with L-II positive."""
    user_with_ct.enter_tumour()
    user_with_ct.click_diagram("L-II")
    return user_with_ct
