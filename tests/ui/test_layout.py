"""The window at 1366 x 768 and on a tall screen, and the panels that it embeds."""

import pytest
from PySide6.QtCore import QPoint, QRect

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.planning.clinical import Burden, Intent
from lymphplanner.planning.dissection import parse_counts, set_counts
from lymphplanner.planning.structures.structure import Role
from lymphplanner.ui import preferences
from tests.support.layout import find_clipped_widgets


@pytest.mark.parametrize(
    ("site", "t_category", "positive_levels", "burden"),
    [
        ("Tonsil", "T2", ["L-II"], Burden(False, 18, False)),
        ("Tonsil", "T2", ["L-II", "R-II"], Burden(True, 70, True)),
        ("Oral tongue", "T1", ["L-Ib"], Burden(False, 18, False)),
        ("Nasopharynx", "T3", ["L-II"], Burden(False, 18, False)),
    ],
    ids=["three cards", "withheld", "oral tongue", "nasopharynx"],
)
def test_nothing_is_clipped_in_small_or_tall_window(
    user_with_ct, neck, site, t_category, positive_levels, burden
):
    user, window = user_with_ct, user_with_ct.window
    user.enter_tumour(site, t_category)
    user.case.set_positive(map(Level.parse, positive_levels))
    user.case.set_burden(Side.LEFT, burden)
    user.case.add_structure("Large", Role.OTHER, neck.make_sphere(0, 0, 66, 70))
    user.click_widget(window.combinations.chips[Level.parse("R-III")])
    user.click_widget(window.combinations.chips[Level.parse("VIb")])
    assert user.case.structures["Large"].mask.volume_cc > 1400
    assert window.size().toTuple() == (1366, 768)
    assert find_clipped_widgets(user) == []
    assert min(user.axial.size().toTuple()) > 350
    window.resize(1920, 1080)
    user.wait_until_idle()
    assert window.steps.isAncestorOf(window.combinations) and not window.footer.isVisible()
    assert find_clipped_widgets(user) == []


def test_notifications_do_not_enlarge_window(user_with_plan):
    window = user_with_plan.window
    for index in range(8):
        window.notices.show_notification(str(index), "A warning.")
    user_with_plan.wait_until_idle()
    assert window.minimumSizeHint().height() <= window.height() == 768


def test_node_panel_covers_no_step_or_view(user_with_plan):
    window = user_with_plan.window
    dialog = window.nodes.show_node_dialog()
    user_with_plan.wait_until_idle()

    def get_screen_rect(widget):
        return QRect(widget.mapToGlobal(QPoint()), widget.size())

    assert dialog.isVisible() and dialog.width() <= window.structure_panel.width()
    for widget in (window.steps, window.footer, window.viewer):
        assert not get_screen_rect(dialog).intersects(get_screen_rect(widget))
    user_with_plan.click_widget(dialog.buttons["Close"])
    assert not window.structure_panel.node_area.isVisible()
    assert window.nodes.show_node_dialog().isVisible()


def test_staging_score_takes_values_of_open_case(user_with_ct):
    user = user_with_ct
    user.enter_tumour(t_category="T2")
    user.case.set_intent(Intent.POST_OPERATIVE)
    user.case.set_positive(())
    set_counts(user.case, parse_counts("L-II=0/12, L-III=0/8"))
    user.window.nodes.commands["Nodal staging score…"].trigger()
    dialog = user.find_dialog()
    assert (dialog.stage.value, dialog.examined.value(), dialog.site.value) == ("T2", 20, None)


def test_recent_case_reopens_from_welcome_page(user_with_plan, neck, tmp_path):
    user, path = user_with_plan, tmp_path / "a & b.lymphcase"
    user.trigger_command("Save")
    user.choose_path(path)
    user.trigger_command("Close the patient")
    assert preferences.get_recent_paths() == [path, neck.directory]
    user.click_widget(user.window.welcome.recent_buttons[0])
    assert user.case.path == path
    user.window.menus.recent.popup(QPoint())
    *entries, _, clear = user.window.menus.recent.actions()
    assert len(entries) == 2
    clear.trigger()
    assert preferences.get_recent_paths() == []
