"""Sending with dcmtk as the peer, on the loopback interface only."""

import socket
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from pynetdicom import AE, evt

from lymphplanner.cli.main import main
from lymphplanner.dicom.association import NetworkError
from lymphplanner.dicom.ct import open_ct
from lymphplanner.dicom.network import find_peer, send_echo, send_files
from lymphplanner.dicom.roi import Roi
from lymphplanner.dicom.rtstruct_reader import read_rtstruct
from lymphplanner.dicom.rtstruct_writer import write_rtstruct
from lymphplanner.errors import InputError
from lymphplanner.imaging.mask import Mask
from lymphplanner.settings import SETTINGS_VARIABLE, Peer, Settings, save_settings
from tests.support.dicom import HOST, edit_dicom_file, run_storescp, run_tool


def make_threshold_mask(ct):
    return Mask.from_array(ct.volume.grid, ct.volume.hu > 1000)


@pytest.fixture
def structure_set(ct_directory, ct_series):
    write_rtstruct(
        ct_directory / "A.dcm", ct_series, [Roi("Bright", make_threshold_mask(ct_series))]
    )
    return ct_directory / "A.dcm"


def test_echo_succeeds_or_reports_the_failure(tmp_path):
    with run_storescp(tmp_path / "a") as peer:
        send_echo(peer)
    with (
        run_storescp(tmp_path / "b", "--refuse") as peer,
        pytest.raises(NetworkError, match="rejected"),
    ):
        send_echo(peer)
    with socket.socket() as silent, pytest.raises(NetworkError, match="cannot be reached"):
        silent.bind((HOST, 0))
        send_echo(replace(peer, port=silent.getsockname()[1]))


@pytest.mark.parametrize("syntax", ["+xi", "+xe"])
def test_send_preserves_data_and_sends_images_first(
    tmp_path, ct_directory, ct_series, structure_set, syntax
):
    steps = []
    logging = "--exec-sync", "--exec-on-reception", "echo '#f' >> ../order.txt"
    with run_storescp(tmp_path / "tps", syntax, *logging) as peer:
        assert send_files([ct_directory], peer, progress=lambda *step: steps.append(step)) == ()
    arrived = open_ct(tmp_path / "tps")
    assert np.array_equal(arrived.volume.hu, ct_series.volume.hu) and len(steps) == 7
    assert (
        read_rtstruct(tmp_path / "tps", arrived)
        .rois[0]
        .mask.has_same_voxels(make_threshold_mask(arrived))
    )
    order = (tmp_path / "order.txt").read_text().split()
    assert [name[:2] for name in order] == ["CT"] * 6 + ["RS"]


def read_attributes(path):
    dataset = pydicom.dcmread(path)
    return {element.tag: element.value for element in dataset if element.tag.element}


@pytest.mark.parametrize("receiver_option", ["+xi", "+xe"])
@pytest.mark.parametrize(
    ("encoder", "decoder"),
    [
        ("dcmcjpeg", "dcmdjpeg"),
        ("dcmcjpls", "dcmdjpls"),
        ("dcmcrle", "dcmdrle"),
        ("dcmconv +tb", "dcmconv"),
        ("dcmconv +td", "dcmconv"),
    ],
)
def test_transcoded_file_equals_dcmtk_conversion(
    tmp_path, ct_files, encoder, decoder, receiver_option
):
    run_tool(*encoder.split(), ct_files[0], tmp_path / "encoded.dcm")
    run_tool(decoder, "+te", tmp_path / "encoded.dcm", tmp_path / "expected.dcm")
    with run_storescp(tmp_path / "tps", receiver_option) as peer:
        send_files([tmp_path / "encoded.dcm"], peer)
    [received] = (tmp_path / "tps").iterdir()
    run_tool("dcmconv", "+te", received, received)  # With +xe, storescp also accepts big endian.
    assert read_attributes(received) == read_attributes(tmp_path / "expected.dcm")


def test_compressed_file_is_sent_unchanged_if_accepted(tmp_path, ct_files):
    run_tool("dcmcjpeg", ct_files[0], ct_files[0])
    with run_storescp(tmp_path / "tps", "+xa", "--max-pdu", "4096") as peer:
        send_files(ct_files[:1], peer)
    [received] = (tmp_path / "tps").iterdir()
    assert pydicom.dcmread(received).file_meta.TransferSyntaxUID == pydicom.uid.JPEGLosslessSV1
    assert read_attributes(received) == read_attributes(ct_files[0])


def test_data_set_that_contradicts_its_transfer_syntax_is_reencoded(tmp_path, ct_files):
    dataset, path = pydicom.dcmread(ct_files[0]), tmp_path / "mislabelled.dcm"
    dataset.save_as(path, implicit_vr=True, little_endian=True, force_encoding=True)
    with run_storescp(tmp_path / "tps") as peer:
        send_files([path], peer)
    [received] = (tmp_path / "tps").iterdir()
    assert read_attributes(received) == read_attributes(ct_files[0])


@pytest.mark.parametrize("status", [0xB000, 0xA700])
def test_status_of_pynetdicom_peer_is_reported(ct_files, structure_set, status):
    entity = AE("TPS")
    entity.add_supported_context(pydicom.uid.CTImageStorage)
    handlers = [(evt.EVT_C_STORE, lambda event: status)]
    server = entity.start_server((HOST, 0), block=False, evt_handlers=handlers)
    peer = Peer("Planning", "TPS", HOST, server.server_address[1])
    try:
        with pytest.raises(NetworkError, match="does not accept RT Structure Set"):
            send_files([ct_files[0], structure_set], peer)
        if status == 0xA700:
            with pytest.raises(NetworkError, match=r"rejected it \(A700"):
                send_files(ct_files[:1], peer)
        else:
            assert "stored with a warning" in send_files(ct_files[:1], peer)[0]
    finally:
        server.shutdown()


def test_aborted_transfer_raises_network_error(tmp_path, structure_set):
    with run_storescp(tmp_path / "tps", "--abort-after") as peer:  # noqa: SIM117
        with pytest.raises(NetworkError, match=r"aborted the transfer\. 0 of 1"):
            send_files([structure_set], peer)


def test_send_validates_all_files_before_transfer(tmp_path, ct_directory, ct_files):
    run_tool("dcmcjpeg", ct_files[-1], ct_files[-1])
    with run_storescp(tmp_path / "tps") as peer:
        ct_files[0].write_bytes((whole := ct_files[0].read_bytes())[:-10])
        with pytest.raises(InputError, match="truncated"):
            send_files([ct_directory], peer)
        ct_files[0].write_bytes(whole)
        with pytest.raises(InputError, match="several patients"):
            send_files(
                [
                    ct_directory,
                    edit_dicom_file(ct_files[0], to=tmp_path / "other", PatientID="other"),
                ],
                peer,
            )
        compressed = ct_files[-1].read_bytes()
        ct_files[-1].write_bytes(compressed.replace(b"\xff\xd8\xff", bytes(3)))
        with pytest.raises(InputError, match=ct_files[-1].name):
            send_files([ct_directory], peer)
    assert not list((tmp_path / "tps").glob("CT*"))


def test_send_command_reads_peer_from_settings(tmp_path, structure_set, monkeypatch, capsys):
    monkeypatch.setenv(SETTINGS_VARIABLE, str(tmp_path / "settings.toml"))
    with run_storescp(tmp_path / "tps") as peer:
        settings = Settings(peers=(peer, replace(peer, name="Spare", ae_title="SPARE")))
        save_settings(settings)
        with pytest.raises(InputError, match="Planning, Spare"):
            find_peer(settings)
        with pytest.raises(SystemExit, match="0"):
            main(["send", str(structure_set), "--to", "planning"])
    assert "has stored" in capsys.readouterr().out and list((tmp_path / "tps").glob("RS*"))
    with pytest.raises(SystemExit, match="1"):
        main(["receive"])
    assert "Receiving is off" in capsys.readouterr().err
