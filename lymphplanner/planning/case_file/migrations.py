"""Migrations of `case.json`. They work on plain JSON values, and never use in-memory classes."""

import re
from typing import Literal

from lymphplanner.storage.documents import Content, Migration
from lymphplanner.storage.schema import Schema, validate_content


class _LevelV1(Schema, frozen=True):
    name: str
    side: Literal["L", "R"] | None


def _convert_level(content: object) -> str:
    level = validate_content(content, _LevelV1, require_all_keys=True)
    return f"{level.side}-{level.name}" if level.side else level.name


def _add_protocol_keys(protocol: Content) -> None:
    protocol.update(whole_neck=[], strengths={})
    for rule in protocol["rules"]:
        rule.update(except_sites=[], not_imaged=[], after_surgery=False)
    for exemption in protocol["no_elective_neck"]:
        exemption["condition"] = None
    for option in protocol["one_sided"]:
        option.update(single_node=False, unless=[])


def _migrate_v1_to_v2(content: Content) -> None:
    """Store levels as text, and add the flags that release 0.1.0 derived from names."""
    _add_protocol_keys(content["protocol"])
    content["chosen_reason"] = ""
    content["replan"] = None
    content["images"] = []
    clinical = content["clinical"]
    clinical["edition"] = 8
    if clinical["tumour"]:
        clinical["tumour"]["p16"] = None
    clinical["dissected"] = [_convert_level(level) for level in clinical["dissected"]]
    clinical["node_counts"] = [
        (_convert_level(level), count) for level, count in clinical["node_counts"]
    ]
    if findings := clinical["findings"]:
        findings["entries"] = [
            (modality, _convert_level(level), status)
            for modality, level, status in findings["entries"]
        ]
        for extra in findings["extras"]:
            extra["level"] = _convert_level(extra["level"])
            extra["from_classifier"] = extra["name"].startswith("the node classifier on ")
    content["adjustments"] = {
        "edits": {},
        "dose_levels": {},
        "avoided": [],
        "is_bone_invaded": False,
    }
    content["preset"] |= {"primary_margin_mm": 5.0, "primary_outer_margin_mm": 10.0}
    for target in content["preset"]["targets"]:
        target["fractions"] = None
    for structure in content["structures"]:
        structure["is_node"] = bool(re.fullmatch(r"Node\d+", structure["name"]))
        if structure["imported"]:
            structure["imported"]["attributes_member"] = None
        structure |= {"sort_name": None, "is_role_stated": False}


MIGRATIONS: tuple[Migration, ...] = (_migrate_v1_to_v2,)
"""Version 1 is that of release 0.1.0."""
