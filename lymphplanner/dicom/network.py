"""The DICOM Verification (C-ECHO) and Storage (C-STORE) service class user."""

import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydicom import uid
from pynetdicom import AE
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]
from pynetdicom.status import STORAGE_SERVICE_CLASS_STATUS, code_to_category

from lymphplanner.dicom import limits
from lymphplanner.dicom.association import (
    CONNECTION_TIMEOUT_S,
    MAX_PDU_BYTES,
    NEGOTIATION_TIMEOUT_S,
    RESPONSE_TIMEOUT_S,
    Association,
    NetworkError,
    open_association,
)
from lymphplanner.dicom.discovery import read_headers
from lymphplanner.dicom.elements import DicomFile
from lymphplanner.dicom.header import CT_CLASSES, Header
from lymphplanner.dicom.identity import IMPLEMENTATION_UID, IMPLEMENTATION_VERSION
from lymphplanner.dicom.sources import Source, SourceReader, list_directory
from lymphplanner.errors import InputError
from lymphplanner.progress import Progress, ignore_progress
from lymphplanner.settings import Peer, Settings

STORED_CLASSES = (*CT_CLASSES, uid.RTStructureSetStorage)
_FALLBACK_SYNTAXES = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
"""In order of preference. PS3.5 section 10.1 requires Implicit VR Little Endian to be offered."""


@dataclass(frozen=True)
class _File:
    header: Header
    syntax: str
    data_set_offset: int | None
    """Where the data set starts; None if its bytes do not conform to `syntax`."""

    @property
    def proposed_syntaxes(self) -> tuple[str, ...]:
        own = () if self.data_set_offset is None else (self.syntax,)
        return tuple(dict.fromkeys((*own, *_FALLBACK_SYNTAXES)))

    def encode_data_set(self, syntax: str, reader: SourceReader) -> bytes | memoryview:
        if syntax != self.syntax or self.data_set_offset is None:
            from lymphplanner.dicom.transcoding import transcode_file

            return transcode_file(self.header, self.syntax, syntax, reader)
        data = reader.read_bytes(self.header.source)
        if len(data) != self.header.source.size:
            raise InputError("This file changed during the transfer.", path=self.header.source.path)
        return memoryview(data + bytes((len(data) - self.data_set_offset) % 2))[
            self.data_set_offset :
        ]


def create_entity(ae_title: str) -> AE:
    """Return an application entity named `ae_title`, with this program's UIDs and timeouts."""
    entity = AE(ae_title)
    entity.implementation_class_uid = IMPLEMENTATION_UID
    entity.implementation_version_name = IMPLEMENTATION_VERSION
    entity.maximum_pdu_size = MAX_PDU_BYTES
    entity.connection_timeout = CONNECTION_TIMEOUT_S
    entity.acse_timeout = NEGOTIATION_TIMEOUT_S
    entity.dimse_timeout = entity.network_timeout = RESPONSE_TIMEOUT_S
    return entity


def set_tcp_nodelay(event: Event) -> None:
    """Set TCP_NODELAY, so that a message's last segment does not wait for a delayed ACK."""
    connection = event.assoc.dul.socket.socket  # type: ignore[union-attr]
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # type: ignore[union-attr]


def find_peer(settings: Settings, name: str | None = None) -> Peer:
    """Return the peer in `settings` whose name or AE title is `name`, or else the only one.

    Raises:
        InputError: No peer or several match.
    """
    requested = name and name.strip().casefold()
    matches = [
        p for p in settings.peers if requested in (None, p.name.casefold(), p.ae_title.casefold())
    ]
    if len(matches) == 1:
        return matches[0]
    if not settings.peers:
        raise InputError("No planning system is set up.", advice="Add one to the settings' peers.")
    cause = (
        "There are several planning systems." if matches else f"There is no peer named {name!r}."
    )
    names = ", ".join(peer.name for peer in settings.peers)
    raise InputError(cause, advice=f"Choose one of: {names}.")


def send_echo(peer: Peer, ae_title: str = Settings.ae_title) -> None:
    """Send a C-ECHO to `peer` as `ae_title`. Raises `NetworkError` unless it succeeds."""
    context = Verification, uid.ImplicitVRLittleEndian
    with open_association(peer, ae_title, [context]) as association:
        if association.send_request(context) != 0:
            raise NetworkError(f"{peer.name} did not confirm the C-ECHO request.")


def send_files(
    paths: Sequence[Path],
    peer: Peer,
    ae_title: str = Settings.ae_title,
    progress: Progress = ignore_progress,
) -> tuple[str, ...]:
    """Send the CT images and structure sets in `paths` to `peer`, and return its warnings.

    Nothing is sent unless all files are complete, belong to one patient, and have a presentation
    context that `peer` accepts. Images are sent first, since a planning system attaches a structure
    set to images that it already has. A file is transcoded only if `peer` rejects its own syntax.

    Raises:
        InputError: A file is missing or corrupted, or the files have several patient IDs.
        NetworkError: `peer` is unreachable, rejects a file, or aborts.
    """
    files = _validate_files(paths)
    contexts = {(f.header.sop_class, syntax): None for f in files for syntax in f.proposed_syntaxes}
    notes = []
    with open_association(peer, ae_title, list(contexts)) as association, SourceReader() as reader:
        syntaxes = [_choose_syntax(file, association, peer) for file in files]
        for file, syntax in zip(files, syntaxes, strict=True):
            if syntax != file.syntax and file.syntax not in _FALLBACK_SYNTAXES:
                file.encode_data_set(syntax, reader)  # A decoding error must precede any transfer.
        for sent_count, (file, syntax) in enumerate(zip(files, syntaxes, strict=True)):
            progress(sent_count / len(files), f"Sending to {peer.name}")
            header, data_set = file.header, file.encode_data_set(syntax, reader)
            status = association.send_request((header.sop_class, syntax), header.sop_uid, data_set)
            status_text = STORAGE_SERVICE_CLASS_STATUS.get(status or 0, ("", "no reason given"))[1]
            if status is None or code_to_category(status) not in ("Success", "Warning"):
                cause = (
                    "aborted the transfer"
                    if status is None
                    else f"rejected it ({status:04X}: {status_text})"
                )
                advice = f"{sent_count} of {len(files)} files had arrived."
                raise NetworkError(f"{peer.name} {cause}.", path=header.source.path, advice=advice)
            if status:
                notes.append(f"{header.source.path.name}: stored with a warning ({status_text}).")
    return tuple(notes)


def _validate_files(paths: Sequence[Path]) -> list[_File]:
    """Validate the files in `paths`, and return them with the images first."""
    files = {}
    with SourceReader() as opener:
        for path in map(Path, paths):
            if not path.exists():
                raise InputError("There is no such file or folder.", path=path)
            sources = (
                list_directory(path)[0]
                if path.is_dir()
                else [Source(str(path), path.stat().st_size)]
            )
            headers = read_headers(sources, opener, ignore_progress)
            requested = [h for h in headers if h.sop_class in STORED_CLASSES or h.parse_error]
            if not requested:
                raise InputError("This contains no CT image or structure set.", path=path)
            for header in requested:
                if header.source.size > limits.MAX_FILE_BYTES:
                    raise InputError(
                        f"This file is too large to send: over {limits.MAX_FILE_BYTES:,} bytes.",
                        path=header.source.path,
                    )
                file = DicomFile(opener.read_bytes(header.source), max_bytes=limits.MAX_FILE_BYTES)
                if cause := header.parse_error or (file.parse_error and file.parse_error.cause):
                    raise InputError(cause, path=header.source.path, advice="Nothing was sent.")
                if not 0 < len(header.sop_uid) <= 64:
                    cause = f"SOPInstanceUID is {header.sop_uid!r}, not 1 to 64 characters."
                    raise InputError(cause, path=header.source.path, advice="Nothing was sent.")
                is_implicit = file.syntax == uid.ImplicitVRLittleEndian
                offset = file.data_set_offset if file.is_implicit == is_implicit else None
                files[header.source] = _File(header, file.syntax, offset)
    if not files:
        raise InputError("There is nothing to send.")
    if len({file.header.patient.id for file in files.values()}) > 1:
        raise InputError("These files are of several patients.", advice="Send one at a time.")
    return sorted(files.values(), key=lambda file: file.header.sop_class not in CT_CLASSES)


def _choose_syntax(file: _File, association: Association, peer: Peer) -> str:
    for syntax in file.proposed_syntaxes:
        if (file.header.sop_class, syntax) in association.accepted_contexts:
            return syntax
    kind = uid.UID(file.header.sop_class).name
    raise NetworkError(f"{peer.name} does not accept {kind}. Nothing was sent.")
