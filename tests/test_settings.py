"""Reading and editing the settings file."""

import os
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lymphplanner.errors import InputError, OutputError
from lymphplanner.settings import (
    Peer,
    Receiver,
    Settings,
    load_settings,
    parse_settings,
    save_settings,
    update_settings_text,
)

DOCS = Path(__file__).parents[1] / "docs"


def test_documented_example_round_trips(tmp_path):
    (example,) = re.findall(r"```toml\n(.*?)```", (DOCS / "settings.md").read_text("utf-8"), re.S)
    (tmp_path / "a.toml").write_text(example, encoding="utf-8-sig", newline="\r\n")
    settings = load_settings(tmp_path / "a.toml")
    assert settings.protocol == tmp_path / "our-protocol.toml" and settings.peers[0].port == 104
    save_settings(settings, tmp_path / "b.toml")
    assert load_settings(tmp_path / "b.toml") == settings
    with pytest.raises(InputError, match="peers > 1 > port"):
        save_settings(Settings(peers=(Peer("a", "A", "a", 0),)), tmp_path / "b.toml")
    assert load_settings(tmp_path / "b.toml") == settings


def test_save_preserves_comments_and_relative_paths(tmp_path):
    path = tmp_path / "old" / "settings.toml"
    path.parent.mkdir()
    kept = "version = 1\n# Ours\npresets = 'a.toml'\n"
    peer = "[[peers]]\nname = 'a'\nae_title = 'A'\nhost = 'a'\nport = 1\n"
    path.write_text(f"{kept}ae_title = 'OLD'\n{peer}")
    path.chmod(0o640)
    peers = Peer("b", "B", "b", 2), Peer('ü"', "C", "c", 3)
    changes = {"ae_title": "LYMPHPLANNER", "peers": peers, "network": path.parent / "nets/x"}
    save_settings(replace(load_settings(path), **changes), path)
    assert path.read_text("utf-8").startswith(kept) and path.stat().st_mode & 0o777 == 0o640
    new = path.parent.rename(tmp_path / "new")
    moved = Settings(presets=new / "a.toml", network=new / "nets/x", peers=peers)
    assert load_settings(new / path.name) == moved


SETTINGS = st.builds(
    Settings,
    level_threshold=st.sampled_from([0.05, 0.07]),
    names=st.dictionaries(st.sampled_from(["a", "b.c"]), st.sampled_from(["x", "'y"])),
    peers=st.lists(
        st.builds(Peer, st.text(max_size=4), *map(st.just, ("A", "h", 1))), max_size=2
    ).map(tuple),
    receiver=st.sampled_from(
        [None, Receiver("h", 1, ("A",)), Receiver("h", 2, ("A", "B"), Path("/in").absolute())]
    ),
)


@given(st.lists(SETTINGS, min_size=2, max_size=4))
def test_any_sequence_of_updates_round_trips(series):
    text, path = "version = 1\n", Path("site/settings.toml").absolute()
    for settings in series:
        text = update_settings_text(text, path, settings)
        assert parse_settings(text, path) == settings


def test_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    (tmp_path / "s.toml").write_text("version = 1")
    monkeypatch.setattr(os, "access", lambda *_: False)  # Root may write to any file.
    with pytest.raises(OutputError, match="may not change"):
        save_settings(Settings(ae_title="NEW"), tmp_path / "s.toml")
    assert (tmp_path / "s.toml").read_text() == "version = 1"
