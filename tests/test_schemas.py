"""Every schema is independent of the in-memory classes, and stores all of their fields."""

from dataclasses import fields, is_dataclass
from typing import get_type_hints

import pytest

from lymphplanner import settings, settings_schema
from lymphplanner.nodes import classifier, classifier_schema
from lymphplanner.nodes.staging.schemas import StoredNeckLevels, StoredStagingModel
from lymphplanner.planning import protocol, protocol_schema
from lymphplanner.planning.case_file.schemas import StoredCase, StoredStructure
from lymphplanner.planning.sign_off import StoredSignOffs
from lymphplanner.planning.structures.structure import Structure
from lymphplanner.risk.bundle_schema import RiskManifest
from lymphplanner.segmentation.bundle import Manifest
from lymphplanner.storage.schema import Schema

ROOT_SCHEMAS = (
    StoredCase,
    StoredSignOffs,
    StoredStagingModel,
    StoredNeckLevels,
    RiskManifest,
    Manifest,
    classifier_schema.ClassifierManifest,
    settings_schema.StoredSettings,
)
VALUE_TYPES = {
    StoredStructure: Structure,
    settings_schema.StoredSettings: settings.Settings,
    settings_schema.StoredPeer: settings.Peer,
    settings_schema.StoredReceiver: settings.Receiver,
    protocol_schema.StoredProtocol: protocol.Protocol,
    protocol_schema.StoredRule: protocol.Rule,
    protocol_schema.StoredCondition: protocol.Condition,
    classifier_schema.StoredCombination: classifier.Combination,
} | {
    schema: get_type_hints(schema.to_value)["return"]
    for schema in Schema.__subclasses__()
    if hasattr(schema, "to_value")
}


def find_node_types(node):
    """Yield the `type` of every node in a pydantic core schema."""
    if isinstance(node, dict):
        if isinstance(node.get("type"), str):
            yield node["type"]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from find_node_types(child)


@pytest.mark.parametrize("schema", ROOT_SCHEMAS)
def test_schema_embeds_no_dataclass_or_uncoded_enum(schema):
    schema.model_rebuild()
    node_types = set(find_node_types(schema.__pydantic_core_schema__))
    assert "model" in node_types and not node_types & {"dataclass", "enum"}


@pytest.mark.parametrize(("schema", "value_type"), VALUE_TYPES.items())
def test_schema_has_a_key_for_every_field(schema, value_type):
    """A field that is added in memory alone would be lost on saving."""
    assert is_dataclass(value_type) and len(schema.model_fields) == len(fields(value_type))
