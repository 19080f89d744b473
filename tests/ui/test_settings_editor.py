"""File > Site settings."""

import tomllib
from shutil import copytree

import pytest

from lymphplanner.locations import get_resource_path
from lymphplanner.settings import get_settings_path, load_settings

SETTINGS_TEXT = """version = 1
# Agreed at the tumour board.
risk_model = 'risk'  # Beside this file
residual_threshold = 0.123456

[names]
LN_Neck_III_L = "Lk3_links"  # As in the planning system
"""


def write_settings_file(text):
    get_settings_path().parent.mkdir(parents=True, exist_ok=True)
    get_settings_path().write_text(text)


def select_tab(user, tab_index):
    bar = user.find_dialog().tabs.tabBar()
    user.click_widget(bar, bar.tabRect(tab_index).center())


def test_form_edits_apply_to_next_case_and_preserve_other_lines(user_with_ct, neck):
    write_settings_file(SETTINGS_TEXT)
    copytree(get_resource_path("models", "risk"), get_settings_path().with_name("risk"))
    user_with_ct.trigger_command("Site settings…")
    dialog = user_with_ct.find_dialog()
    user_with_ct.type_text(dialog.planning.thresholds["level_threshold"], "7")
    select_tab(user_with_ct, 1)
    user_with_ct.type_text(dialog.names.names["LN_Neck_II_L"], "Lk2_links")
    user_with_ct.type_text(dialog.names.colours["LN_Neck_II_L"], "#010203")
    select_tab(user_with_ct, 2)
    assert (
        "Lk2_links" in dialog.text.toPlainText()
        and get_settings_path().read_text() == SETTINGS_TEXT
    )
    user_with_ct.click_dialog_button("Save")

    text = get_settings_path().read_text()
    assert set(SETTINGS_TEXT.splitlines()) <= set(text.splitlines())
    assert tomllib.loads(text)["level_threshold"] == 0.07
    assert user_with_ct.case.policy.thresholds.level == 0.05
    user_with_ct.session.set_case(None)
    user_with_ct.drop_path(neck.directory)
    policy = user_with_ct.case.policy
    assert (policy.thresholds.level, policy.thresholds.residual) == (0.07, 0.123456)
    assert policy.get_export_name("LN_Neck_II_L") == "Lk2_links"
    assert policy.get_colour("LN_Neck_II_L", "#ffffff") == (1, 2, 3)


@pytest.mark.parametrize(
    ("tab", "field", "text", "expected_text"),
    [
        (0, lambda d: d.planning.paths["protocol"], "gone.toml", "gone.toml: Cannot read"),
        (0, lambda d: d.planning.paths["network"], "no-network", "no-network"),
        (1, lambda d: d.names.names["LN_Neck_II_L"], "Level2_R", "other side than LN_Neck_II_L"),
        (1, lambda d: d.names.colours["CTVn_5600"], "red", "colours > CTVn_5600"),
    ],
)
def test_invalid_value_shows_error_and_writes_nothing(
    scripted_user, tab, field, text, expected_text
):
    scripted_user.trigger_command("Site settings…")
    dialog = scripted_user.find_dialog()
    select_tab(scripted_user, tab)
    scripted_user.type_text(field(dialog), text)
    scripted_user.click_dialog_button("Save")
    assert expected_text in dialog.error_label.text() and dialog.isEnabled()
    assert not get_settings_path().exists()


def test_invalid_file_is_reported_at_startup_and_editable_as_text(scripted_user):
    write_settings_file("version = 1\nlevel_treshold = 0.08\n")
    scripted_user.window.start_background_tasks(None)
    scripted_user.wait_until_idle()
    assert (
        "level_treshold: Unknown setting"
        in scripted_user.window.notices.by_key["inbox"].text.text()
    )
    scripted_user.trigger_command("Site settings…")
    dialog = scripted_user.find_dialog()
    select_tab(scripted_user, 1)
    assert (
        dialog.tabs.currentWidget() is dialog.text and "level_treshold" in dialog.error_label.text()
    )
    dialog.text.setPlainText("version = 1\nlevel_threshold = 0.08\n")
    select_tab(scripted_user, 0)
    assert dialog.planning.thresholds["level_threshold"].value() == 8
    scripted_user.click_dialog_button("Save")
    assert (
        load_settings().level_threshold == 0.08
        and "inbox" not in scripted_user.window.notices.by_key
    )


def test_concurrent_modification_is_not_overwritten(scripted_user):
    scripted_user.trigger_command("Site settings…")
    write_settings_file(SETTINGS_TEXT)
    scripted_user.click_dialog_button("Save")
    assert "changed meanwhile" in scripted_user.find_dialog().error_label.text()
    assert get_settings_path().read_text() == SETTINGS_TEXT
