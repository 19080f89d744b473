"""The files that release 0.1.0 stored load without loss, and are refused once a key is renamed."""

import json
import os
import shutil
import tomllib
import zipfile
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import tomlkit

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.cli.main import main
from lymphplanner.errors import InputError
from lymphplanner.nodes.classifier import load_classifier
from lymphplanner.nodes.staging.parameter_sets import load_staging_model, write_staging_model
from lymphplanner.planning.case import Case
from lymphplanner.planning.case_file.reader import read_case_json
from lymphplanner.planning.clinical import Burden
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.presets import StoredPreset, load_presets
from lymphplanner.planning.protocol import encode_protocol, load_protocol
from lymphplanner.planning.sign_off import (
    SIGN_OFF_FORMAT,
    append_sign_off,
    hash_components,
    standing,
)
from lymphplanner.risk.bundle import load_risk_model, write_risk_model
from lymphplanner.risk.findings import Modality, Status
from lymphplanner.segmentation.bundle import load_bundle
from lymphplanner.settings import Peer, Settings, load_settings
from lymphplanner.training.nnunet.label_names import read_labels
from lymphplanner.workflows.autosave import find_abandoned_autosaves
from lymphplanner.workflows.inbox import InboxState, list_inbox

RELEASE_DIRECTORY = Path(__file__).parent / "released" / "0.1.0"
(AUTOSAVE_FILE,) = (
    p.relative_to(RELEASE_DIRECTORY) for p in RELEASE_DIRECTORY.glob("autosave/*/*")
)
FREE_FORM_KEYS = {
    "names",
    "colours",
    "sources",
    "strengths",
    "items",
    "labels",
    "weights",
    "features",
    "ticks",
    "tick_reasons",
    "burdens",
    "conditions",
    "typical_cc",
}
"""Their values are dictionaries whose keys are data, not part of the schema."""


@pytest.fixture
def sample_directory(tmp_path):
    return shutil.copytree(RELEASE_DIRECTORY, tmp_path / "samples")


def read_content(path):
    """Parse a JSON, TOML or case file with the standard library alone."""
    if path.suffix == ".lymphcase":
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read("case.json"))
    return (tomllib if path.suffix == ".toml" else json).loads(path.read_text("utf-8"))


def write_content(path, content):
    if path.suffix == ".lymphcase":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("case.json", json.dumps(content))
    else:
        path.write_text((tomlkit if path.suffix == ".toml" else json).dumps(content), "utf-8")


def find_key_paths(content, prefix=()):
    """Yield the path of every schema key in `content`, list indices included."""
    if isinstance(content, list):
        for index, value in enumerate(content):
            yield from find_key_paths(value, (*prefix, index))
    elif isinstance(content, dict) and prefix != ("record",):
        for key, value in content.items():
            if not (prefix and prefix[-1] in FREE_FORM_KEYS):
                yield (*prefix, key)
            yield from find_key_paths(value, (*prefix, key))


def remove_each_key(content):
    """Yield (copy of `content` without one key, that key's parent, key, value) for each key."""
    distinct_paths = {
        tuple(key for key in path if isinstance(key, str)): path for path in find_key_paths(content)
    }
    for *parent_path, key in distinct_paths.values():
        if parent_path or key not in ("format", "version"):
            parent = changed_content = deepcopy(content)
            for step in parent_path:
                parent = parent[step]
            yield changed_content, parent, key, parent.pop(key)


def test_demo_case_opens_without_loss(demo_directory):
    expected = read_content(RELEASE_DIRECTORY / "demo.expected.json")
    case = Case.open(RELEASE_DIRECTORY / "demo.lymphcase", demo_directory)
    assert case.clinical.format_summary() == expected["clinical"]
    assert [str(level) for level in sorted(case.selected)] == expected["selected"]
    for name, (origin, volume_cc) in expected["structures"].items():
        structure = case.structures[name]
        assert (structure.origin.value, round(structure.mask.volume_cc, 2)) == (origin, volume_cc)
    assert {each.name: round(each.mask.volume_cc, 2) for each in case.targets} == expected[
        "targets"
    ]
    protocol_warning, model_warning, rule_changes = case.warnings
    assert "The risks now come from lyDATA" in model_warning
    assert "keeps the protocol" in protocol_warning
    assert "Today's rules would leave out Ia, L-Ib" in rule_changes
    assert rule_changes in [check.message for check in case.checks()]
    assert case.structures["LN_Neck_II_L"].reviewed and case.state.reviewer == "Dr Example"
    assert "earlier radiotherapy" in case.reason(Level.parse("R-IVa"))


def test_autosave_is_recovered_without_loss(sample_directory):
    expected = read_content(sample_directory / "autosave.expected.json")
    (autosave,) = find_abandoned_autosaves(sample_directory / "autosave")
    assert (autosave.patient_name, autosave.patient_id) == ("Sample, Phantom", "SAMPLE")
    case = autosave.open_case()
    assert case.is_modified and case.clinical.format_summary() == expected["clinical"]
    assert [str(level) for level in sorted(case.selected)] == expected["selected"]
    assert [entry.action for entry in case.audit][: len(expected["audit"])] == expected["audit"]
    assert expected["structures"] == {
        name: [each.role.value, each.origin.value, each.mask.voxels.sum()]
        for name, each in case.structures.items()
    }
    assert case.clinical.burdens == {Side.LEFT: Burden(True, 41.5, True)}
    findings = case.clinical.findings
    assert findings.get_status(Level.parse("R-III"), Modality.PET) is Status.EQUIVOCAL
    assert [(str(each.level), each.from_classifier) for each in findings.extras] == [
        ("R-II", True),
        ("R-Ib", False),
    ]
    assert [name for name, each in case.structures.items() if each.is_node] == ["Node1"]
    assert case.structures["LN_Neck_III_L"].predicted_mask.voxels.sum() == 5 * 8 * 6
    points_lps = case.structures["Bed"].imported.original.contours[1].points_lps
    assert points_lps.tolist() == [[12.25, -11.5, 24], [20.5, -11.5, 24], [17.75, -2.25, 24]]


def test_migrated_case_keeps_every_value_when_saved_again(sample_directory):
    old_path, new_path = sample_directory / AUTOSAVE_FILE, sample_directory / "new.lymphcase"
    case = Case.open(old_path)
    case.save(new_path)
    old, new = (read_case_json(path).model_dump(mode="json") for path in (old_path, new_path))
    for content, path in (old, old_path), (new, new_path):
        with zipfile.ZipFile(path) as archive:
            for structure in content["structures"]:
                for record in filter(
                    None, map(structure.get, ("mask", "network_mask", "imported"))
                ):
                    record["member"] = archive.read(record["member"])
        del content["program"], content["ct"]["places"]
        content["clinical"]["findings"]["entries"].sort()
        content["clinical"]["dissected"].sort()
    new["audit"] = [entry for entry in new["audit"] if entry["action"] not in case.warnings]
    assert new == old | {"risk_model_sha256": load_risk_model().sha256}


def test_inbox_item_is_ready_with_its_levels(sample_directory):
    inbox = sample_directory / "inbox"
    for name, mtime_ns in read_content(sample_directory / "inbox.mtimes.json").items():
        os.utime(inbox / name, ns=(mtime_ns, mtime_ns))
    (item,) = list_inbox(inbox, 0)
    assert (item.state, item.slice_count, item.patient.id) == (InboxState.READY, 12, "SAMPLE")
    structures = Case.open(item.input_path).structures
    assert {name: each.mask.voxels.sum() for name, each in structures.items()} == {
        "LN_Neck_II_L": 280,
        "LN_Neck_III_L": 240,
        "LN_Neck_II_R": 200,
    }


def test_settings_load_without_loss():
    assert load_settings(RELEASE_DIRECTORY / "settings.toml") == Settings(
        risk_model=RELEASE_DIRECTORY / "risk-model",
        level_threshold=0.04,
        residual_threshold=0.12,
        names={"LN_Neck_II_L": "LN_II_L", "CTVn_5600": "CTVn_Low"},
        colours={"CTVn_5600": "#00c0ff"},
        peers=(Peer("Planning", "TPS", "127.0.0.1", 11113),),
    )


def test_protocol_and_presets_load_without_loss():
    protocol = encode_protocol(load_protocol(RELEASE_DIRECTORY / "protocol.toml"))
    presets = map(StoredPreset.from_value, load_presets(RELEASE_DIRECTORY / "presets.toml"))
    loaded_contents = {
        "protocol.toml": protocol.model_dump(mode="json"),
        "presets.toml": {"presets": [each.model_dump(mode="json") for each in presets]},
    }
    for name, loaded_content in loaded_contents.items():
        content = read_content(RELEASE_DIRECTORY / name)
        del content["version"]
        for key_path in find_key_paths(content):
            expected, actual = content, loaded_content
            for key in key_path:
                expected, actual = expected[key], actual[key]
            if isinstance(expected, list) and expected and isinstance(expected[0], dict):
                assert len(actual) == len(expected), key_path
            else:
                assert actual == expected, key_path


def test_sign_off_is_read_and_no_longer_holds(sample_directory, monkeypatch):
    monkeypatch.setenv("LYMPHPLANNER_SETTINGS", str(sample_directory / "settings.toml"))
    policy = Policy.load()
    status = standing(policy)
    assert not status.is_commissioned and "program" in status.changed_components
    assert "not commissioned. Changed since the sign-off by Dr Example on 2027-01-08" in str(status)
    append_sign_off(hash_components(policy), "Dr Second")
    assert standing(policy).is_commissioned
    (old_entry,) = read_content(RELEASE_DIRECTORY / "sign-off.toml")["sign_offs"]
    assert read_content(sample_directory / "sign-off.toml")["sign_offs"][0] == old_entry


def test_risk_model_gives_the_released_risks(monkeypatch, capsys):
    monkeypatch.setenv("LYMPHPLANNER_SETTINGS", str(RELEASE_DIRECTORY / "settings.toml"))
    command_line = "risk --site tonsil --t-stage 2 --side left --positive L-II --json"
    command_line += " --no-crosses-midline"
    with pytest.raises(SystemExit) as exit_info:
        main(command_line.split())
    assert exit_info.value.code == 0
    actual = json.loads(capsys.readouterr().out)
    expected = read_content(RELEASE_DIRECTORY / "risk.expected.json")
    assert actual.keys() >= expected.keys()
    # Outside the oral cavity, a model without sublevels gives level I's risk to Ib alone.
    expected["levels"]["Ia"] |= {"risk": None, "low": None, "high": None, "validated": False}
    for level, estimate in expected["levels"].items():
        assert {key: actual["levels"][level][key] for key in estimate} == pytest.approx(estimate)


def test_segmentation_bundle_predicts():
    probabilities = load_bundle(RELEASE_DIRECTORY / "segmentation-model").predict_probabilities(
        np.array([[[5, -5]]], np.int16)
    )
    assert probabilities.argmax(axis=0).ravel().tolist() == [1, 2]


def test_node_classifier_scores():
    classifier = load_classifier(RELEASE_DIRECTORY / "node-classifier")
    (phase,) = classifier.networks
    score = classifier.score({phase: {"original_firstorder_Mean": 70}})
    assert score.probability == pytest.approx(1 / (1 + np.exp(-1)))


def test_label_mapping_loads_without_loss():
    content = read_content(RELEASE_DIRECTORY / "labels.toml")
    mapping = read_labels(RELEASE_DIRECTORY / "labels.toml")
    assert {str(number): text for number, text in mapping.labels.items()} == content["labels"]
    assert (mapping.name, mapping.licence) == (content["name"], content["licence"])


COPY_FUNCTIONS = {
    "risk-model/manifest.json": lambda source, target: write_risk_model(
        target, load_risk_model(source)
    ),
    "node-classifier/manifest.json": lambda source, target: load_classifier(source).write_bundle(
        target
    ),
    "segmentation-model/manifest.json": lambda source, target: load_bundle(source).write_files(
        target
    ),
    "staging-model/parameters.json": lambda source, target: write_staging_model(
        target / "parameters.json", load_staging_model(source)
    ),
}


@pytest.mark.parametrize("name", COPY_FUNCTIONS)
def test_model_keeps_every_value_when_written_again(tmp_path, name):
    path = RELEASE_DIRECTORY / name
    COPY_FUNCTIONS[name](path.parent, tmp_path)
    # The hash of an .npz file depends on the compression library.
    array_hashes = dict.fromkeys(("samples_sha256", "weights_sha256"))
    expected = read_content(path) | array_hashes
    if name.startswith("risk-model"):
        expected |= {"version": 2, "split_levels": [], "covariates": []}
    assert read_content(tmp_path / path.name) | array_hashes == expected


JSON_LOADERS = {
    AUTOSAVE_FILE.as_posix(): read_case_json,
    "risk-model/manifest.json": load_risk_model,
    "node-classifier/manifest.json": load_classifier,
    "staging-model/parameters.json": load_staging_model,
}
LOADERS = JSON_LOADERS | {
    "segmentation-model/manifest.json": load_bundle,
    "settings.toml": load_settings,
    "protocol.toml": load_protocol,
    "presets.toml": load_presets,
    "sign-off.toml": SIGN_OFF_FORMAT.read_file,
    "labels.toml": read_labels,
}


@pytest.mark.parametrize("name", LOADERS)
def test_every_renamed_key_is_refused_by_name(sample_directory, name):
    path = sample_directory / name
    variants = list(remove_each_key(read_content(path)))
    assert len(variants) >= 4
    for content, parent, key, value in variants:
        parent[f"{key}_2"] = value
        write_content(path, content)
        with pytest.raises(
            InputError, match=rf"\b{key}(_2: Unknown|: Missing)|Missing key '{key}'"
        ):
            LOADERS[name](path)


@pytest.mark.parametrize("name", JSON_LOADERS)
def test_every_missing_key_is_refused_by_name(sample_directory, name):
    path = sample_directory / name
    for content, _, key, _ in remove_each_key(read_content(path)):
        write_content(path, content)
        with pytest.raises(InputError, match=rf"\b{key}: Missing key|Missing key '?{key}\b"):
            JSON_LOADERS[name](path)
