"""Loading a policy from custom settings and a custom protocol."""

from dataclasses import replace

import pytest

from lymphplanner.anatomy.levels import Level
from lymphplanner.errors import InputError
from lymphplanner.locations import get_resource_path
from lymphplanner.planning.case import Case
from lymphplanner.planning.export import build_export_rois
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.protocol import load_protocol
from lymphplanner.settings import (
    Settings,
    load_settings,
)


def test_export_uses_custom_protocol_names_and_colours(tonsil_case, tmp_path):
    rule = '[[rules]]\nsites = ["c09"]\nadd = ["ivb"]\nreason = "ours"\nsource = "Biau 2019"'
    text = get_resource_path("resources", "protocol.toml").read_text("utf-8")
    (tmp_path / "p.toml").write_text(f"{text}\n{rule}")
    names = {"LN_Neck_II_L": "Lk_2_links", "CTVn_5600": "CTV_low"}
    policy = Policy.load(
        Settings(tmp_path / "p.toml", names=names, colours={"CTVn_5600": "#010203"})
    )
    case = Case(tonsil_case.ct, policy)
    case.store.state = replace(tonsil_case.state, policy=policy)
    assert case.reason(Level.parse("R-IVb")) == "ours (Biau 2019, summary)"
    assert policy.protocol.sha256 != tonsil_case.policy.protocol.sha256
    rois = {roi.name: roi for roi in build_export_rois(case.snapshot())}
    assert rois["CTV_low"].colour_rgb == (1, 2, 3)
    assert rois["Lk_2_links"].mask is case.structures["LN_Neck_II_L"].mask


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("level_treshold = 0.1", "level_treshold: Unknown setting"),
        ("level_threshold = 5", "level_threshold: Input should be less than 1"),
        ("level_threshold = 0,05", "line 2"),
        ('network = "C:\\models"', "single quotes"),
        ('protocol = "gone.toml"', "gone.toml: Cannot read"),
        ('[[peers]]\nname = "a"\nae_title = "A"\nhost = "a"', "peers > 1 > port"),
        ('[names]\nCTVn_5600 = "A_name_that_is_too_long"', "names > CTVn_5600: Use 1 to 16"),
        ('[names]\nLN_Neck_2_L = "x"', "no structure is called LN_Neck_2_L"),
        ('[names]\nLN_Neck_II_L = "ln_neck_iii_l"', "both called"),
        ('[names]\nLN_Neck_II_L = "Level2_R"', "other side"),
        ('[colours]\nCTVn_5600 = "red"', "colours > CTVn_5600: Use a colour"),
    ],
)
def test_invalid_setting_is_named_in_the_error(tmp_path, text, cause):
    (tmp_path / "s.toml").write_text(f"version = 1\n{text}")
    with pytest.raises(InputError, match=cause):
        Policy.load(load_settings(tmp_path / "s.toml"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("version = 1", "version = 2", "version = 1"),
        ('add = ["IX"]', 'add = ["IIX"]', "rules > 5 > add > 1: Unknown level 'IIX'"),
        ('sites = ["C02"]', 'sites = ["tung"]', "Unknown site 'tung'"),
        ("larger_than_mm = 20", "larger_than = 20", "larger_than: Unknown setting"),
        ('condition = "subglottic"', 'condition = "subglotic"', "'subglotic' is not in"),
        ('source = "Luo 2024"', 'source = "Luo"', "'Luo' is not listed"),
    ],
)
def test_invalid_protocol_entry_is_named_in_the_error(tmp_path, old, new, cause):
    text = get_resource_path("resources", "protocol.toml").read_text("utf-8")
    (tmp_path / "p.toml").write_text(text.replace(old, new))
    with pytest.raises(InputError, match=cause):
        load_protocol(tmp_path / "p.toml")
