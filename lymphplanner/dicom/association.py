"""A blocking DICOM association for C-ECHO and C-STORE requests (PS3.7, PS3.8).

pynetdicom polls its socket from a thread and re-encodes each data set, which takes about 15 ms per
slice. This class writes encoded data sets directly, and uses pynetdicom's codecs for negotiation.
"""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from struct import Struct

from pydicom.uid import UID
from pynetdicom.pdu import A_ASSOCIATE_AC, A_ASSOCIATE_RQ
from pynetdicom.pdu_primitives import (
    A_ASSOCIATE,
    ImplementationClassUIDNotification,
    ImplementationVersionNameNotification,
    MaximumLengthNotification,
)
from pynetdicom.presentation import build_context

from lymphplanner.dicom.elements import TAGS, Elements, InvalidDicomError
from lymphplanner.dicom.identity import IMPLEMENTATION_UID, IMPLEMENTATION_VERSION
from lymphplanner.errors import LymphPlannerError
from lymphplanner.settings import Peer

MAX_PDU_BYTES = 131_072
CONNECTION_TIMEOUT_S, NEGOTIATION_TIMEOUT_S, RESPONSE_TIMEOUT_S = 10, 15, 60

_APPLICATION_CONTEXT = UID("1.2.840.10008.3.1.1.1")
_ASSOCIATE_AC, _ASSOCIATE_RJ, _P_DATA, _RELEASE_RQ, _ABORT = 2, 3, 4, 5, 7
_C_STORE_RQ, _C_ECHO_RQ, _RESPONSE_BIT = 0x0001, 0x0030, 0x8000
_HAS_DATA_SET, _NO_DATA_SET = 0x0001, 0x0101
_COMMAND_BIT, _LAST_FRAGMENT_BIT = 1, 2
_PDU_HEADER, _PDV_HEADER, _ELEMENT_HEADER = Struct(">BxL"), Struct(">LBB"), Struct("<HHL")

type Context = tuple[str, str]
"""A presentation context: the UIDs of a SOP class and of one transfer syntax."""


class NetworkError(LymphPlannerError):
    """A DICOM peer is unreachable, or rejected a request."""


class Association:
    """An association on a connected socket. Use `open_association` to create one."""

    def __init__(self, connection: socket.socket) -> None:
        self.accepted_contexts: dict[Context, int] = {}
        """The ID of each presentation context that the peer accepted."""
        self._connection = connection
        self._fragment_bytes = MAX_PDU_BYTES - _PDV_HEADER.size
        self._message_id = 0

    def negotiate_contexts(self, called: str, calling: str, contexts: Sequence[Context]) -> bool:
        """Propose `contexts` between two AE titles; return False if the association is rejected.

        Raises `OSError` if the peer does not answer with a valid PDU.
        """
        by_id = {2 * index + 1: context for index, context in enumerate(contexts)}
        self._connection.sendall(_encode_association_request(called, calling, by_id))
        pdu_type, body = self._receive_pdu(_ASSOCIATE_AC, _ASSOCIATE_RJ)
        if pdu_type == _ASSOCIATE_RJ:
            return False
        try:
            pdu = A_ASSOCIATE_AC()
            pdu.decode(_PDU_HEADER.pack(pdu_type, len(body)) + body)
            response = pdu.to_primitive()
            for result in response.presentation_context_definition_results_list:
                context_id = result.context_id or 0
                if result.result == 0 and by_id[context_id][1] in result.transfer_syntax:
                    self.accepted_contexts[by_id[context_id]] = context_id
            max_pdu_bytes = min(response.maximum_length_received or MAX_PDU_BYTES, MAX_PDU_BYTES)
        except Exception as error:  # pynetdicom's decoders raise assorted types.
            raise ConnectionError("The A-ASSOCIATE-AC PDU is malformed.") from error
        self._fragment_bytes = max(max_pdu_bytes - _PDV_HEADER.size, 2) & ~1
        return True

    def send_request(
        self, context: Context, instance_uid: str = "", data_set: bytes | memoryview | None = None
    ) -> int | None:
        """Send `data_set` by C-STORE, or a C-ECHO if it is None, in the accepted `context`.

        Returns the response's status, or None if the peer aborted or did not answer in time.
        """
        self._message_id = self._message_id % 0xFFFF + 1
        command_field = _C_ECHO_RQ if data_set is None else _C_STORE_RQ
        fields: dict[str, str | int] = {
            "AffectedSOPClassUID": context[0],
            "CommandField": command_field,
            "MessageID": self._message_id,
            "CommandDataSetType": _NO_DATA_SET if data_set is None else _HAS_DATA_SET,
        }
        if data_set is not None:
            fields |= {"Priority": 0, "AffectedSOPInstanceUID": instance_uid}
        context_id = self.accepted_contexts[context]
        parts = [*self._iterate_pdu_parts(context_id, _COMMAND_BIT, _encode_command(fields))]
        parts += self._iterate_pdu_parts(context_id, 0, data_set or b"")
        try:
            self._connection.sendall(b"".join(parts))
            response = self._receive_command()
        except OSError, InvalidDicomError:
            return None
        is_response = (
            response.get_short("CommandField") == command_field | _RESPONSE_BIT
            and response.get_short("MessageIDBeingRespondedTo") == self._message_id
        )
        return response.get_short("Status") if is_response else None

    def send_termination(self, *, abort: bool) -> None:
        """Abort the association, or release it and wait for the reply."""
        with suppress(OSError):
            self._connection.settimeout(1 if abort else NEGOTIATION_TIMEOUT_S)
            pdu_type = _ABORT if abort else _RELEASE_RQ
            self._connection.sendall(_PDU_HEADER.pack(pdu_type, 4) + bytes(4))
            if not abort:
                self._receive_pdu(_RELEASE_RQ + 1)

    def _iterate_pdu_parts(
        self, context_id: int, flags: int, message: bytes | memoryview
    ) -> Iterator[bytes | memoryview]:
        view = memoryview(message)
        for start in range(0, len(view), self._fragment_bytes):
            fragment = view[start : start + self._fragment_bytes]
            last_bit = _LAST_FRAGMENT_BIT * (start + len(fragment) == len(view))
            yield _PDU_HEADER.pack(_P_DATA, _PDV_HEADER.size + len(fragment))
            yield _PDV_HEADER.pack(len(fragment) + 2, context_id, flags | last_bit)
            yield fragment

    def _receive_command(self) -> Elements:
        command = b""
        while len(command) < MAX_PDU_BYTES:
            _, body = self._receive_pdu(_P_DATA)
            while len(body) >= _PDV_HEADER.size:
                length, _, flags = _PDV_HEADER.unpack_from(body)
                command += body[_PDV_HEADER.size : 4 + length]
                body = body[4 + length :]
                if flags & _LAST_FRAGMENT_BIT:
                    elements = Elements(command)
                    # Parsing starts after CommandGroupLength, whose tag is 0.
                    elements.index_elements(12, len(command), True, range(0), 0, [100])
                    return elements
        raise ConnectionError(f"The response is longer than {MAX_PDU_BYTES} bytes.")

    def _receive_pdu(self, *expected_types: int) -> tuple[int, bytes]:
        pdu_type, length = _PDU_HEADER.unpack(self._receive_bytes(_PDU_HEADER.size))
        if pdu_type not in expected_types or length > MAX_PDU_BYTES:
            raise ConnectionError(f"Unexpected PDU of type {pdu_type} and length {length}.")
        return pdu_type, self._receive_bytes(length)

    def _receive_bytes(self, count: int) -> bytes:
        data = b""
        while len(data) < count:
            if hasattr(socket, "TCP_QUICKACK"):
                # A peer that uses Nagle's algorithm would wait 40 ms for a delayed ACK.
                self._connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            if not (chunk := self._connection.recv(count - len(data))):
                raise ConnectionError("The peer closed the connection.")
            data += chunk
        return data


@contextmanager
def open_association(
    peer: Peer, ae_title: str, contexts: Sequence[Context]
) -> Iterator[Association]:
    """Associate with `peer` as `ae_title`, and release on exit, or abort on an exception.

    Raises `NetworkError` unless `peer` accepts at least one of `contexts`.
    """
    description = f"{peer.name} ({peer.ae_title} at {peer.host}, port {peer.port})"
    advice = "Check the address and the port."
    try:
        connection = socket.create_connection((peer.host, peer.port), CONNECTION_TIMEOUT_S)
    except (socket.gaierror, UnicodeError) as error:
        raise NetworkError(f"The address of {description} cannot be resolved.") from error
    except OSError as error:
        raise NetworkError(f"{description} cannot be reached.", advice=advice) from error
    with connection:
        association = Association(connection)
        try:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.settimeout(NEGOTIATION_TIMEOUT_S)
            is_accepted = association.negotiate_contexts(peer.ae_title, ae_title, contexts)
        except OSError as error:
            cause = f"{description} does not answer as a DICOM node."
            raise NetworkError(cause, advice=advice) from error
        if not is_accepted:
            advice = f"Check its AE title, and that it accepts {ae_title} as a sender."
            raise NetworkError(f"{description} rejected the connection.", advice=advice)
        try:
            if not association.accepted_contexts:
                cause = f"{description} does not accept this kind of file or request."
                raise NetworkError(cause, advice="Nothing was sent.")
            connection.settimeout(RESPONSE_TIMEOUT_S)
            yield association
        except BaseException:
            association.send_termination(abort=True)  # A release would signal a complete transfer.
            raise
        association.send_termination(abort=False)


def _encode_association_request(called: str, calling: str, contexts: dict[int, Context]) -> bytes:
    request = A_ASSOCIATE()
    request.application_context_name = _APPLICATION_CONTEXT
    request.called_ae_title, request.calling_ae_title = called, calling
    proposals = [build_context(*context) for context in contexts.values()]
    for context_id, proposal in zip(contexts, proposals, strict=True):
        proposal.context_id = context_id
    request.presentation_context_definition_list = proposals
    length = MaximumLengthNotification()
    length.maximum_length_received = MAX_PDU_BYTES
    class_uid = ImplementationClassUIDNotification()
    class_uid.implementation_class_uid = IMPLEMENTATION_UID
    version = ImplementationVersionNameNotification()
    version.implementation_version_name = IMPLEMENTATION_VERSION
    request.user_information = [length, class_uid, version]
    return A_ASSOCIATE_RQ(request).encode()


def _encode_command(fields: dict[str, str | int]) -> bytes:
    """Encode a command set from its UI (text) and US (integer) values, keyed by keyword."""
    body = b""
    for tag, value in sorted((TAGS[keyword], value) for keyword, value in fields.items()):
        data = value.to_bytes(2, "little") if isinstance(value, int) else value.encode()
        data += bytes(len(data) % 2)
        body += _ELEMENT_HEADER.pack(0, tag, len(data)) + data
    return _ELEMENT_HEADER.pack(0, 0, 4) + len(body).to_bytes(4, "little") + body
