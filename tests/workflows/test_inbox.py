"""The inbox, with dcmtk or pynetdicom as the sender. All traffic stays on the loopback address."""

import hashlib
import queue
import socket
import time
from contextlib import ExitStack

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pynetdicom import AE

from lymphplanner.anatomy.levels import Level
from lymphplanner.dicom import limits
from lymphplanner.dicom.association import NetworkError
from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.ct_writer import write_ct_series
from lymphplanner.dicom.roi import Roi
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.errors import InputError
from lymphplanner.imaging.mask import Mask
from lymphplanner.planning.case import Case
from lymphplanner.segmentation.result import ModelInfo, Segmentation
from lymphplanner.settings import Receiver, Settings
from lymphplanner.workflows.inbox import InboxState, list_inbox, remove_item
from lymphplanner.workflows.inbox_service import InboxService
from tests.support.dicom import HOST, edit_dicom_file, make_noise_ct, run_tool


def threshold_ct(ct):
    return Mask.from_array(ct.volume.grid, ct.volume.hu > 1000)


def write_series(directory, slice_count=6, seed=0, **details):
    """Write a series whose UIDs are the same on every call. Return its paths, inferior first."""
    volume = make_noise_ct(range(0, 2 * slice_count, 2), seed=seed)
    return write_ct_series(directory, volume, uid_seed="inbox", **details)


@pytest.fixture
def slice_paths(tmp_path):
    return write_series(tmp_path / "ct")


@pytest.fixture
def sent_ct(slice_paths):
    return open_ct(slice_paths[0].parent)


@pytest.fixture
def structure_set(tmp_path, sent_ct):
    write_rtstruct(tmp_path / "A.dcm", sent_ct, [Roi("Bright", threshold_ct(sent_ct))])
    return tmp_path / "A.dcm"


def create_threshold_case(item, settings, progress):
    case = Case(open_ct(item.input_path))
    levels = {Level.parse("L-II"): threshold_ct(case.ct)}
    case.editor.accept_segmentation(Segmentation(levels, {}, (), ModelInfo("test", "0", "", "")))
    return case


class RunningInbox:
    """A running inbox, with a DICOM sender for it."""

    def __init__(self, directory, senders=("SCANNER",), create_case=create_threshold_case):
        with socket.create_server((HOST, 0)) as probe:
            self.port = probe.getsockname()[1]
        self.changes = queue.Queue()
        self.settings = Settings(receiver=Receiver(HOST, self.port, senders, directory))
        self.service = InboxService(
            self.settings, self.changes.put, create_case=create_case, idle_timeout_s=0.2
        )

    def send_files(self, *slice_paths, sender="SCANNER", called="LYMPHPLANNER", options=()):
        titles = "-aet", sender, "-aec", called
        return run_tool(
            "storescu", *options, *titles, HOST, self.port, *slice_paths, check=False
        ).returncode

    def open_association(self):
        entity = AE("SCANNER")
        entity.add_requested_context(uid.CTImageStorage, uid.ExplicitVRLittleEndian)
        return entity.associate(HOST, self.port, ae_title="LYMPHPLANNER")

    def wait_for_result(self):
        transient_states = InboxState.RECEIVING, InboxState.WAITING
        while (item := self.changes.get(timeout=30)).state in transient_states:
            pass
        return item


@pytest.fixture
def start_inbox(tmp_path):
    def start_inbox(**options):
        inbox = RunningInbox(tmp_path / "data" / "inbox", **options)
        inbox.service.start_receiving()
        stack.callback(inbox.service.stop_receiving)
        return inbox

    with ExitStack() as stack:
        yield start_inbox


@pytest.mark.parametrize("compressed", [False, True])
def test_a_received_ct_opens_with_its_levels(
    start_inbox, slice_paths, sent_ct, structure_set, compressed
):
    inbox = start_inbox()
    for path in slice_paths * compressed:
        run_tool("dcmcjpeg", path, path)
    assert inbox.send_files(structure_set, *slice_paths, options=["-xs"] * compressed) == 0
    item = inbox.wait_for_result()
    assert (item.state, item.slice_count, item.patient) == (InboxState.READY, 6, sent_ct.patient)
    case = Case.open(item.input_path)
    assert np.array_equal(case.volume.hu, sent_ct.volume.hu)
    assert case.level_masks[Level.parse("L-II")].has_same_voxels(threshold_ct(sent_ct))
    assert read_rtstruct(case.ct.source, case.ct).rois[0].name == "Bright"
    remove_item(item)
    assert list_inbox(inbox.service.directory) == ()


def test_only_listed_senders_are_accepted(start_inbox, slice_paths):
    inbox = start_inbox(senders=(f"HERE@{HOST}", "THERE@127.0.0.2"))
    assert inbox.send_files(slice_paths[0], sender="STRANGER") != 0
    assert inbox.send_files(slice_paths[0], sender="THERE") != 0
    assert inbox.send_files(slice_paths[0], sender="THERE@127.0.0.2") != 0
    assert inbox.send_files(slice_paths[0], sender="HERE", called="SOMEONE") != 0
    assert not list(inbox.service.directory.iterdir())
    assert (
        run_tool("echoscu", "-aet", "HERE", "-aec", "LYMPHPLANNER", HOST, inbox.port).returncode
        == 0
    )


def test_the_server_binds_only_the_configured_address_and_reports_failure(start_inbox):
    inbox = start_inbox()
    assert [server.server_address for server in inbox.service._scp._entity._servers] == [
        (HOST, inbox.port)
    ]
    with pytest.raises(NetworkError, match="Cannot listen"):
        InboxService(inbox.settings).start_receiving()


@pytest.mark.parametrize("ending", ["abort", "cut"])
def test_a_broken_transfer_is_incomplete_until_it_is_repeated(start_inbox, slice_paths, ending):
    inbox = start_inbox()
    association = inbox.open_association()
    assert [association.send_c_store(path).Status for path in slice_paths[:4]] == [0] * 4
    assert inbox.service.list_items()[0].state is InboxState.RECEIVING
    assert list_inbox(inbox.service.directory, idle_timeout_s=0)[0].state is InboxState.INCOMPLETE
    association.abort() if ending == "abort" else association.dul.socket.close()
    item = inbox.wait_for_result()
    assert item.state is InboxState.INCOMPLETE and not item.case_file.exists()
    inbox.send_files(*slice_paths)
    assert (item := inbox.wait_for_result()).state is InboxState.READY and item.slice_count == 6


@pytest.mark.parametrize(
    ("sent", "stated", "note"),
    [
        ([0, 1, 2, 4, 5], None, "gaps"),
        ([2, 3, 4, 5], None, "numbered up to 6"),
        ([0, 1, 2], 6, "3 of 6"),
    ],
)
def test_a_partial_series_is_incomplete_after_a_normal_release(
    start_inbox, slice_paths, sent, stated, note
):
    inbox = start_inbox()
    inbox.send_files(*(edit_dicom_file(slice_paths[k], ImagesInAcquisition=stated) for k in sent))
    item = inbox.wait_for_result()
    assert item.state is InboxState.INCOMPLETE and note in item.note


def test_later_slices_get_new_levels_and_replace_no_case(start_inbox, slice_paths):
    inbox = start_inbox()
    inbox.send_files(*slice_paths[:4])
    first = inbox.wait_for_result()
    inbox.send_files(*slice_paths[4:])
    second = inbox.wait_for_result()
    assert Case.open(second.input_path).grid.shape_zyx[0] == 6
    assert first.input_path != second.input_path and first.input_path.exists()


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
def test_no_text_from_a_sender_becomes_a_path(start_inbox, tmp_path, slice_paths):
    inbox = start_inbox()
    dataset = pydicom.dcmread(slice_paths[0])
    dataset.SeriesInstanceUID, dataset.SOPInstanceUID, dataset.PatientID = ["../../out"] * 3
    association = inbox.open_association()
    assert association.send_c_store(dataset).Status == 0
    association.release()
    inbox.wait_for_result()
    assert not list(tmp_path.rglob("*out*"))
    assert len(list(inbox.service.directory.rglob("*.dcm"))) == 1


def test_an_oversized_object_ends_the_transfer(start_inbox, slice_paths, monkeypatch):
    monkeypatch.setattr(limits, "MAX_RECEIVED_BYTES", 100_000)
    inbox = start_inbox()
    oversized_path = edit_dicom_file(
        slice_paths[1], Rows=512, Columns=512, PixelData=bytes(2 * 512 * 512)
    )
    assert inbox.send_files(slice_paths[0], oversized_path) != 0
    item = inbox.wait_for_result()
    assert (item.state, item.slice_count) == (InboxState.INCOMPLETE, 1)


def test_a_scan_that_cannot_be_segmented_records_the_cause(start_inbox, slice_paths):
    def raise_no_neck(item, settings, progress):
        raise InputError("There is no neck.")

    inbox = start_inbox(create_case=raise_no_neck)
    inbox.send_files(*slice_paths)
    item = inbox.wait_for_result()
    assert (item.state, item.note) == (InboxState.FAILED, "There is no neck.")
    assert len(open_ct(item.input_path).volume.hu) == 6
    assert list_inbox(inbox.service.directory, 0)[0].note == "There is no neck."
    item.case_file.with_suffix(".failed.json").unlink()
    statuses = [(path.name, path.stat()) for path in sorted(item.input_path.glob("CT-*.dcm"))]
    entries = repr([(name, status.st_size, status.st_mtime_ns) for name, status in statuses])
    released_name = f"levels-{hashlib.sha256(entries.encode()).hexdigest()[:12]}.failed"
    (item.directory / released_name).write_text("A record of release 0.1.0.")
    assert list_inbox(inbox.service.directory, 0)[0].note == "A record of release 0.1.0."


@pytest.mark.parametrize("one_association_per_image", [False, True])
@pytest.mark.parametrize("patient_id", ["B", "A"])
def test_a_series_that_reuses_uids_replaces_no_image(
    start_inbox, tmp_path, patient_id, one_association_per_image
):
    inbox, received = start_inbox(), []
    first = write_series(tmp_path / "first", patient_id="A")
    second = write_series(tmp_path / "second", seed=1, patient_id=patient_id)
    assert pydicom.dcmread(first[0]).SOPInstanceUID == pydicom.dcmread(second[0]).SOPInstanceUID
    inbox.send_files(*first)
    for paths in [[path] for path in second] if one_association_per_image else [second]:
        assert inbox.send_files(*paths) == 0
    while [item.state for item in received] != [InboxState.READY] * 2:
        inbox.wait_for_result()
        received = inbox.service.list_items()
    for item, paths in zip(received, (second, first), strict=True):
        case, expected = Case.open(item.input_path), open_ct(paths[0].parent)
        assert case.ct.patient == expected.patient
        assert np.array_equal(case.volume.hu, expected.volume.hu)


def test_a_conflict_in_a_later_image_moves_the_whole_transfer(start_inbox, slice_paths, tmp_path):
    inbox = start_inbox()
    inbox.send_files(*slice_paths[:5])
    first = inbox.wait_for_result()
    changed = edit_dicom_file(slice_paths[3], to=tmp_path / "changed", PixelData=bytes(2 * 40 * 32))
    inbox.send_files(slice_paths[5], *slice_paths[:3], changed, slice_paths[4])
    while (second := inbox.wait_for_result()).directory == first.directory:
        pass
    assert Case.open(second.input_path).grid.shape_zyx[0] == 6
    assert (
        first in inbox.service.list_items() and Case.open(first.input_path).grid.shape_zyx[0] == 5
    )


def test_a_structure_set_joins_its_own_patient_and_replaces_no_other(
    start_inbox, slice_paths, structure_set, sent_ct, tmp_path
):
    inbox = start_inbox()
    inbox.send_files(*write_series(tmp_path / "other", seed=1, patient_id="other"))
    inbox.send_files(*slice_paths)
    inbox.send_files(structure_set)
    inbox.send_files(edit_dicom_file(structure_set, StructureSetLabel="Second"))
    counts = {
        item.patient.id: len(list(item.directory.glob("*/RS-*")))
        for item in inbox.service.list_items()
    }
    assert counts == {"other": 0, sent_ct.patient.id: 2}


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("resent_index", [4, 12])
def test_one_resent_slice_does_not_complete_a_broken_transfer(
    start_inbox, tmp_path, resent_index, restart
):
    inbox, paths = start_inbox(), write_series(tmp_path / "ct", 24)
    association = inbox.open_association()
    assert [association.send_c_store(path).Status for path in paths[:12]] == [0] * 12
    association.abort()
    inbox.wait_for_result()
    if restart:
        inbox.service.stop_receiving()
        inbox = start_inbox()
    assert inbox.send_files(paths[resent_index]) == 0
    while (item := inbox.service.list_items()[0]).state is InboxState.RECEIVING:
        time.sleep(0.05)
    assert item.state is InboxState.INCOMPLETE
    inbox.send_files(*paths)
    while (item := inbox.wait_for_result()).state is not InboxState.READY:
        pass
    assert item.slice_count == 24


@pytest.mark.parametrize(
    ("first_number", "step", "expected_state"),
    [
        (0, 1, InboxState.READY),
        (2, 1, InboxState.READY),
        (3, 1, InboxState.READY),
        (101, 1, InboxState.READY),
        (13, 1, InboxState.INCOMPLETE),
        (1, 2, InboxState.INCOMPLETE),
    ],
)
def test_instance_numbers_need_not_start_at_one(
    start_inbox, tmp_path, first_number, step, expected_state
):
    inbox, paths = start_inbox(), write_series(tmp_path / "ct", 12)
    inbox.send_files(
        *(
            edit_dicom_file(path, InstanceNumber=first_number + step * index)
            for index, path in enumerate(paths)
        )
    )
    assert inbox.wait_for_result().state is expected_state
