"""An institution's settings: one TOML file, described in docs/settings.md."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lymphplanner.errors import InputError, OutputError
from lymphplanner.locations import get_application_directories
from lymphplanner.settings_schema import SETTINGS_FORMAT, StoredPeer, StoredSettings
from lymphplanner.storage.atomic import write_file_atomically
from lymphplanner.storage.locks import lock_file
from lymphplanner.storage.schema import validate_content

SETTINGS_VARIABLE = "LYMPHPLANNER_SETTINGS"
_DEFAULTS = StoredSettings()


@dataclass(frozen=True)
class Peer:
    """A DICOM application entity that structure sets can be sent to."""

    name: str
    ae_title: str
    host: str
    port: int


@dataclass(frozen=True)
class Receiver:
    """The storage SCP's address and port, the accepted senders, and the inbox directory."""

    address: str
    port: int
    senders: tuple[str, ...]
    inbox: Path | None = None


@dataclass(frozen=True)
class Settings:
    """The content of the settings file. A path of None selects the bundled file or model."""

    protocol: Path | None = None
    presets: Path | None = None
    network: Path | None = None
    risk_model: Path | None = None
    level_threshold: float = _DEFAULTS.level_threshold
    residual_threshold: float = _DEFAULTS.residual_threshold
    names: dict[str, str] = field(default_factory=dict)
    """Maps the standard name of a structure or target to its exported name."""
    colours: dict[str, str] = field(default_factory=dict)
    ae_title: str = _DEFAULTS.ae_title
    peers: tuple[Peer, ...] = ()
    receiver: Receiver | None = None


def get_settings_path() -> Path:
    """Return `$LYMPHPLANNER_SETTINGS`, else the system-wide file if it exists, else the user's."""
    if configured_path := os.environ.get(SETTINGS_VARIABLE):
        return Path(configured_path)
    system_path = get_application_directories().site_config_path / "settings.toml"
    user_path = get_application_directories().user_config_path / "settings.toml"
    return system_path if system_path.exists() else user_path


def get_sign_off_path() -> Path:
    """Return the sign-off file's path, in the settings' directory so that both deploy together."""
    return get_settings_path().with_name("sign-off.toml")


def load_settings(path: Path | None = None) -> Settings:
    """Read the settings at `path`, by default this installation's.

    Returns the defaults if neither `path` nor `$LYMPHPLANNER_SETTINGS` is set and no file exists.
    Raises `InputError` naming the file and the invalid key.
    """
    is_explicit = path is not None or bool(os.environ.get(SETTINGS_VARIABLE))
    path = Path(path or get_settings_path()).absolute()
    text = SETTINGS_FORMAT.read_text(path) if is_explicit else read_settings_text(path)
    return parse_settings(text, path)


def read_settings_text(path: Path) -> str:
    """Return the text of `path`, or only the version header if it does not exist."""
    if path.exists():
        return SETTINGS_FORMAT.read_text(path)
    return SETTINGS_FORMAT.format_document(_DEFAULTS)


def parse_settings(text: str, path: Path) -> Settings:
    """Parse `text` as the content of `path`, against which relative paths are resolved."""
    stored = SETTINGS_FORMAT.parse_text(text, path)
    try:
        return _decode_settings(stored, lambda each: each and path.parent / each.expanduser())
    except RuntimeError as error:
        raise InputError("A path starts with ~ and an unknown user name.", path=path) from error


def update_settings_text(text: str, path: Path, settings: Settings) -> str:
    """Edit `text`, the content of `path`, to hold `settings`, preserving comments and layout.

    Paths below the directory of `path` are stored relative to it. Raises `InputError` for an
    invalid value.
    """

    def make_relative(each: Path | None) -> Path | None:
        return each.relative_to(path.parent) if each and each.is_relative_to(path.parent) else each

    old_document = _encode_settings(parse_settings(text, path), make_relative)
    return SETTINGS_FORMAT.update_text(
        text, old_document, _encode_settings(settings, make_relative)
    )


def write_settings(text: str, path: Path, expected_text: str) -> None:
    """Replace the file at `path` with `text`.

    Raise `InputError` if `text` is invalid, and `OutputError` if the file is read-only or no
    longer holds `expected_text`.
    """
    parse_settings(text, path)
    with lock_file(path), write_file_atomically(path) as staged_path:
        if read_settings_text(path) != expected_text:
            raise _make_conflict_error(path)
        staged_path.write_text(text, encoding="utf-8")


def save_settings(settings: Settings, path: Path | None = None) -> None:
    """Write `settings` to `path`, by default this installation's file, preserving its comments."""
    path = Path(path or get_settings_path()).absolute()
    with lock_file(path):
        text = read_settings_text(path)
        write_settings(update_settings_text(text, path, settings), path, text)


def change_settings(original: Settings | None = None, /, **values: Any) -> None:
    """Set the keys in `values` in this installation's file, and keep all others.

    If the caller edited a copy, `original`, only the values that differ from it are set, and
    `OutputError` is raised if another writer has changed one of those keys since.
    """
    path = get_settings_path().absolute()
    with lock_file(path):
        current = parse_settings(read_settings_text(path), path)
        if original is not None:
            values = {key: new for key, new in values.items() if new != getattr(original, key)}
            if any(getattr(current, k) not in (getattr(original, k), values[k]) for k in values):
                raise _make_conflict_error(path)
        save_settings(replace(current, **values), path)


def _make_conflict_error(path: Path) -> OutputError:
    advice = "Cancel, and open the settings again."
    return OutputError("This file has changed meanwhile.", path=path, advice=advice)


def validate_settings(settings: Settings) -> None:
    """Raise `InputError`, naming the key, if `settings` could not be stored."""
    _encode_settings(settings, lambda path: path)


def validate_peer(peer: Peer) -> Peer:
    """Return `peer`, or raise `InputError` naming its invalid key."""
    validate_content(_encode_peer(peer), StoredPeer)
    return peer


type _PathConverter = Callable[[Path | None], Path | None]


def _encode_peer(peer: Peer) -> dict[str, object]:
    return {"name": peer.name, "ae_title": peer.ae_title, "host": peer.host, "port": peer.port}


def _encode_settings(settings: Settings, convert_path: _PathConverter) -> StoredSettings:
    receiver = settings.receiver
    content = {
        "protocol": convert_path(settings.protocol),
        "presets": convert_path(settings.presets),
        "network": convert_path(settings.network),
        "risk_model": convert_path(settings.risk_model),
        "level_threshold": settings.level_threshold,
        "residual_threshold": settings.residual_threshold,
        "names": settings.names,
        "colours": settings.colours,
        "ae_title": settings.ae_title,
        "peers": [_encode_peer(peer) for peer in settings.peers],
        "receiver": receiver
        and {
            "address": receiver.address,
            "port": receiver.port,
            "senders": receiver.senders,
            "inbox": convert_path(receiver.inbox),
        },
    }
    return validate_content(content, StoredSettings)


def _decode_settings(stored: StoredSettings, convert_path: _PathConverter) -> Settings:
    receiver = stored.receiver
    return Settings(
        protocol=convert_path(stored.protocol),
        presets=convert_path(stored.presets),
        network=convert_path(stored.network),
        risk_model=convert_path(stored.risk_model),
        level_threshold=stored.level_threshold,
        residual_threshold=stored.residual_threshold,
        names=stored.names,
        colours=stored.colours,
        ae_title=stored.ae_title,
        peers=tuple(Peer(peer.name, peer.ae_title, peer.host, peer.port) for peer in stored.peers),
        receiver=Receiver(
            receiver.address, receiver.port, receiver.senders, convert_path(receiver.inbox)
        )
        if receiver
        else None,
    )
