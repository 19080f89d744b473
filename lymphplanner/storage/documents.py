"""Versioned JSON and TOML documents: check the header, migrate, then validate."""

import json
import tomllib
from collections.abc import Callable, Generator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lymphplanner.errors import InputError
from lymphplanner.storage.schema import Schema, validate_content

type Content = dict[str, Any]
type Migration = Callable[[Content], None]
"""Converts one version's content to the next version's, in place.

It leaves unknown keys alone, so that validation names them. A `KeyError` is reported as a missing
key.
"""


@contextmanager
def attribute_errors_to(path: Path, advice: str = "") -> Generator[None]:
    """Set `path` on any `InputError` raised in the block, and `advice` if the error has none."""
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, path=path, advice=error.advice or advice) from error


@dataclass(frozen=True, kw_only=True)
class DocumentFormat[S: Schema]:
    """A stored format: the schema of its current version, and the migrations that lead to it."""

    schema: type[S]
    noun: str
    """What error messages call a document of this format."""
    migrations: tuple[Migration, ...] = ()
    """`migrations[0]` converts version 1 to version 2, and so on."""
    max_bytes: int = 1_000_000
    version_key: str = "version"

    @property
    def current_version(self) -> int:
        return len(self.migrations) + 1

    def _migrate_content(self, content: Content) -> None:
        version = content.pop(self.version_key, None)
        if type(version) is not int or version < 1:
            expected_header = f"{self.version_key} = {self.current_version}"
            raise InputError(f"This {self.noun} must start with `{expected_header}`.")
        if version > self.current_version:
            raise InputError(
                f"This {self.noun} has format {version}, and this program reads up to "
                f"`{self.version_key} = {self.current_version}`.",
                advice="Open it with a newer LymphPlanner.",
            )
        try:
            for migrate in self.migrations[version - 1 :]:
                migrate(content)
        except KeyError as error:
            raise InputError(f"This {self.noun} is damaged. Missing key {error}.") from error
        except (TypeError, ValueError, AttributeError) as error:
            cause = f"This {self.noun} is damaged: it does not follow format {version}."
            raise InputError(cause) from error
        if self.version_key in self.schema.model_fields:
            content[self.version_key] = self.current_version


@dataclass(frozen=True, kw_only=True)
class JsonFormat[S: Schema](DocumentFormat[S]):
    """A JSON format that the program writes."""

    tag: str | None
    """The value of the `format` key, which identifies the format."""
    advice: str = ""
    require_all_keys: bool = True
    """False applies the schema's defaults to missing keys."""

    def read_file(self, path: Path) -> S:
        """Read the document at `path`. Raises `InputError` naming the file and the cause."""
        with attribute_errors_to(path, self.advice):
            return self.parse_bytes(read_limited_bytes(path, self.max_bytes, self.noun))

    def parse_bytes(self, data: bytes) -> S:
        """Parse, migrate and validate `data`. Raises `InputError` without a path."""
        try:
            content = json.loads(data)
        except (ValueError, RecursionError) as error:
            raise InputError(f"This {self.noun} is damaged: it is not valid JSON.") from error
        if not isinstance(content, dict) or (self.tag and content.pop("format", "") != self.tag):
            raise InputError(f"This is not a {self.noun}.")
        self._migrate_content(content)
        try:
            return validate_content(content, self.schema, require_all_keys=self.require_all_keys)
        except InputError as error:
            raise InputError(f"This {self.noun} is damaged. {error.cause}") from None

    def encode_document(self, document: S) -> bytes:
        """Return `document` and its header as UTF-8 JSON. The caller writes it atomically."""
        header = {"format": self.tag} if self.tag else {}
        content = {
            **header,
            self.version_key: self.current_version,
            **document.model_dump(mode="json"),
        }
        # A path that is not valid UTF-8 has lone surrogates, which become JSON escapes.
        return f"{json.dumps(content, indent=1, ensure_ascii=False)}\n".encode(
            errors="backslashreplace"
        )


@dataclass(frozen=True, kw_only=True)
class TomlFormat[S: Schema](DocumentFormat[S]):
    """A TOML format that users edit. Keys with a default in the schema are optional."""

    def read_file(self, path: Path) -> S:
        """Read the document at `path`. Raises `InputError` naming the file and the cause."""
        return self.parse_text(self.read_text(path), path)

    def read_text(self, path: Path) -> str:
        """Return the unparsed text of `path`. Raises `InputError` unless it is readable UTF-8."""
        try:
            if path.stat().st_size > self.max_bytes:
                cause = f"This file is larger than {self.max_bytes // 10**6} MB."
                raise InputError(cause, path=path)
            return path.read_text(encoding="utf-8-sig")
        except OSError as error:
            raise InputError(f"Cannot read this file: {error.strerror}.", path=path) from error
        except UnicodeDecodeError as error:
            advice = "Save it with the encoding UTF-8."
            raise InputError("This is not UTF-8 text.", path=path, advice=advice) from error

    def parse_text(self, text: str, path: Path) -> S:
        """Parse, migrate and validate `text`. Raises `InputError` naming `path`."""
        with attribute_errors_to(path):
            try:
                content = tomllib.loads(text)
            except tomllib.TOMLDecodeError as error:
                advice = "Put text in quotes, and Windows paths in 'single quotes'."
                raise InputError(f"This is not valid TOML: {error}.", advice=advice) from error
            self._migrate_content(content)
            return validate_content(content, self.schema)

    def format_document(self, document: S) -> str:
        """Return `document` and its header as TOML, without values that equal their default."""
        import tomlkit

        return tomlkit.dumps({self.version_key: self.current_version, **_dump_toml(document)})

    def update_text(self, text: str, old_document: S, new_document: S) -> str:
        """Edit `text`, which holds `old_document`, to hold `new_document`.

        Comments and unchanged keys are preserved, unless `text` is of an older version.
        """
        import tomlkit

        table = tomlkit.parse(text)
        if table[self.version_key] != self.current_version:
            return self.format_document(new_document)
        _update_table(table, _dump_toml(old_document), _dump_toml(new_document))
        return tomlkit.dumps(table)


def read_limited_bytes(path: Path, max_bytes: int, noun: str) -> bytes:
    """Return the bytes of `path`, a file of the format called `noun`.

    Raises `InputError` if it is unreadable or larger than `max_bytes`.
    """
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path.name} is larger than {max_bytes // 10**6:,} MB.", path=path)
        return path.read_bytes()
    except OSError as error:
        cause = f"There is no readable {noun} here ({path.name}: {error.strerror})."
        raise InputError(cause, path=path) from error


def _dump_toml(document: Schema) -> Content:
    return document.model_dump(mode="json", exclude_defaults=True)


def _update_table(table: MutableMapping[str, Any], old: Content, new: Content) -> None:
    for key in old.keys() - new.keys():
        del table[key]
    for key, value in new.items():
        if isinstance(value, dict) and key in old:
            _update_table(table[key], old[key], value)
        elif value != old.get(key):
            table[key] = value
