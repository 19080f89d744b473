"""The commissioning sign-off: hashes of the protocol and models, invalidated by any change."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from lymphplanner import __version__
from lymphplanner.errors import InputError
from lymphplanner.locations import get_resource_path
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.presets import StoredPreset
from lymphplanner.segmentation.bundle import load_bundle_or_builtin, load_manifest
from lymphplanner.segmentation.result import ModelInfo
from lymphplanner.settings import get_settings_path, get_sign_off_path, load_settings
from lymphplanner.storage.atomic import write_file_atomically
from lymphplanner.storage.documents import TomlFormat
from lymphplanner.storage.locks import lock_file
from lymphplanner.storage.schema import Schema, hash_canonical_json

NOT_COMMISSIONED = "The protocol and the models are not commissioned"
MAX_TEXT_LENGTH = 2_000


@dataclass(frozen=True)
class SignedComponent:
    """The display name and SHA-256 of one signed component."""

    name: str
    sha256: str


@dataclass(frozen=True)
class SignOff:
    """One entry of the sign-off file. `signed_at` is ISO 8601 with the UTC offset."""

    by: str
    signed_at: str
    note: str
    items: dict[str, SignedComponent]
    """Empty for a withdrawal."""


class StoredItem(Schema, frozen=True):
    name: str
    sha256: str


class StoredSignOff(Schema, frozen=True):
    by: str
    signed_at: str
    note: str
    items: dict[str, StoredItem]

    def to_value(self) -> SignOff:
        items = {key: SignedComponent(item.name, item.sha256) for key, item in self.items.items()}
        return SignOff(by=self.by, signed_at=self.signed_at, note=self.note, items=items)


class StoredSignOffs(Schema, frozen=True):
    sign_offs: tuple[StoredSignOff, ...]
    """In chronological order. Only the last one is in effect."""


SIGN_OFF_FORMAT = TomlFormat(schema=StoredSignOffs, noun="sign-off file")


@dataclass(frozen=True)
class SignOffStatus:
    """The components in use, compared with the latest sign-off."""

    items: Mapping[str, SignedComponent]
    """The components in use, by key."""
    latest_sign_off: SignOff | None
    read_error: str | None = None
    """The error message if the sign-off file or a model cannot be read."""

    @property
    def changed_components(self) -> list[str]:
        """The keys of the components that differ from the latest sign-off."""
        signed = self.latest_sign_off.items if self.latest_sign_off else {}
        return [part for part, item in self.items.items() if signed.get(part) != item]

    @property
    def is_commissioned(self) -> bool:
        return not self.changed_components

    def __str__(self) -> str:
        last = self.latest_sign_off
        if last is None:
            return f"{NOT_COMMISSIONED}. {self.read_error or ''}".strip()
        signed = f"{last.by} on {last.signed_at[:10]}"
        if not last.items:
            return f"{NOT_COMMISSIONED}: withdrawn by {signed}."
        if self.changed_components:
            parts = ", ".join(self.changed_components)
            return f"{NOT_COMMISSIONED}. Changed since the sign-off by {signed}: {parts}."
        return f"The protocol and the models were commissioned by {signed}."


def standing(policy: Policy, model_info: ModelInfo | None = None) -> SignOffStatus:
    """Compare `policy` with the latest sign-off. Read errors are returned in the result.

    `model_info` identifies the segmentation model that predicted a case's contours; by default it
    is that of `policy`.
    """
    try:
        items = hash_components(policy, model_info)
        entries = _read_entries()
        return SignOffStatus(items, entries[-1].to_value() if entries else None)
    except InputError as error:
        placeholder_items = {"record": SignedComponent("unreadable", "")}
        return SignOffStatus(
            placeholder_items, None, f"{error.path.name if error.path else ''}: {error.cause}"
        )


def hash_components(
    policy: Policy, model_info: ModelInfo | None = None
) -> dict[str, SignedComponent]:
    """Hash each component that determines the contours, risks, selection or targets.

    `model_info` replaces the segmentation model of `policy`. Raises `InputError` if a
    segmentation bundle cannot be read.
    """
    network = model_info or load_bundle_or_builtin(policy.network).model_info
    directories = (
        get_resource_path("models", "locator"),
        get_resource_path("models", "levels"),
        policy.network,
    )
    manifests = [load_manifest(directory) for directory in directories if directory]
    presets = [StoredPreset.from_value(preset) for preset in policy.presets]
    level, residual = policy.thresholds.level, policy.thresholds.residual
    return {
        "protocol": SignedComponent(policy.protocol.name, policy.protocol.sha256),
        "target presets": SignedComponent(f"{len(presets)} presets", hash_canonical_json(presets)),
        "thresholds": SignedComponent(
            f"{100 * level:g} % a level, {100 * residual:g} % in all",
            hash_canonical_json({"level": float(level), "residual": float(residual)}),
        ),
        "risk model": SignedComponent(policy.risk_model.name, policy.risk_model.sha256),
        "level network": SignedComponent(network.name, network.sha256),
        "network manifests": SignedComponent(
            "Of that and of the bundled networks", hash_canonical_json(manifests)
        ),
        "program": SignedComponent(f"LymphPlanner {__version__}", hash_canonical_json(__version__)),
    }


def list_signed_paths() -> list[Path]:
    """List the paths whose modification can invalidate a sign-off.

    If the settings file does not exist, its directory is listed instead.
    """
    current_settings = load_settings()
    model_paths = [
        path
        for f in (current_settings.network, current_settings.risk_model)
        if f
        for path in f.glob("*")
    ]
    settings_location = (
        get_settings_path() if get_settings_path().exists() else get_settings_path().parent
    )
    return list(
        filter(
            None,
            (
                settings_location,
                get_sign_off_path(),
                current_settings.protocol,
                current_settings.presets,
                *model_paths,
            ),
        )
    )


def append_sign_off(items: Mapping[str, SignedComponent], by: str, note: str = "") -> SignOff:
    """Append a sign-off of `items` by the person `by` to the file. Empty `items` withdraws.

    Raises `InputError` if `by` has no letter, or `by` or `note` is too long or not printable.
    """
    by, note = " ".join(by.split()), note.strip()
    if not any(character.isalpha() for character in by):
        raise InputError("A sign-off needs the name of the person who answers for it.")
    if max(len(by), len(note)) > MAX_TEXT_LENGTH or not (by + "".join(note.split())).isprintable():
        raise InputError(
            f"The name and the note must be plain text of {MAX_TEXT_LENGTH} characters at most."
        )
    entry = StoredSignOff(
        by=by,
        signed_at=datetime.now().astimezone().isoformat(timespec="seconds"),
        note=note,
        items={key: StoredItem(name=item.name, sha256=item.sha256) for key, item in items.items()},
    )
    with lock_file(get_sign_off_path()), write_file_atomically(get_sign_off_path()) as staged_path:
        document = StoredSignOffs(sign_offs=(*_read_entries(), entry))
        staged_path.write_text(SIGN_OFF_FORMAT.format_document(document), encoding="utf-8")
    return entry.to_value()


def _read_entries() -> tuple[StoredSignOff, ...]:
    path = get_sign_off_path()
    return SIGN_OFF_FORMAT.read_file(path).sign_offs if path.exists() else ()
