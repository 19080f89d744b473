"""Schema of `settings.toml`, and the constrained value types that other formats share."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from lymphplanner.storage.documents import TomlFormat
from lymphplanner.storage.schema import Schema, require_pattern

ROI_NAME_PATTERN = r"[!-\[\]-~]{1,16}"
"""Printable ASCII, without spaces or DICOM's backslash. Planning systems truncate longer names."""
RoiName = Annotated[
    str, require_pattern(ROI_NAME_PATTERN, "Use 1 to 16 ASCII characters, without spaces")
]
HexColour = Annotated[str, require_pattern(r"#[0-9a-fA-F]{6}", "Use a colour such as #ff8000")]
Probability = Annotated[float, Field(gt=0, lt=1)]
AeTitle = Annotated[str, require_pattern(r"(?! )[ -\[\]-~]{1,16}", "Use 1 to 16 ASCII characters")]
Port = Annotated[int, Field(ge=1, le=65535)]


class StoredPeer(Schema, frozen=True):
    name: str
    ae_title: AeTitle
    host: Annotated[str, Field(min_length=1)]
    port: Port


class StoredReceiver(Schema, frozen=True):
    address: Annotated[str, Field(min_length=1)]
    port: Port
    senders: Annotated[tuple[str, ...], Field(min_length=1)]
    inbox: Path | None = None


class StoredSettings(Schema, frozen=True):
    """Relative paths are relative to the directory of the settings file."""

    protocol: Path | None = None
    presets: Path | None = None
    network: Path | None = None
    risk_model: Path | None = None
    level_threshold: Probability = 0.05
    residual_threshold: Probability = 0.10
    names: dict[str, RoiName] = Field(default_factory=dict)
    colours: dict[str, HexColour] = Field(default_factory=dict)
    ae_title: AeTitle = "LYMPHPLANNER"
    peers: tuple[StoredPeer, ...] = ()
    receiver: StoredReceiver | None = None


SETTINGS_FORMAT = TomlFormat(schema=StoredSettings, noun="settings file")
