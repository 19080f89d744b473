"""Schema of `case.json` in its current version. docs/stored-formats.md says how to add a key."""

from typing import Annotated, Self

from lymphplanner.dicom.roi import RoiKind, RoiOrigin
from lymphplanner.planning.case_file.clinical_schemas import LevelCode, StoredClinical
from lymphplanner.planning.case_file.image_schemas import StoredImage
from lymphplanner.planning.case_file.migrations import MIGRATIONS
from lymphplanner.planning.case_file.replan_schemas import StoredReplan
from lymphplanner.planning.presets import StoredPreset
from lymphplanner.planning.protocol_schema import StoredProtocol
from lymphplanner.planning.structures.structure import Origin, Role
from lymphplanner.planning.undo.audit import AuditEntry
from lymphplanner.risk.adaptive import Thresholds
from lymphplanner.segmentation.result import ModelInfo
from lymphplanner.storage.documents import JsonFormat
from lymphplanner.storage.schema import Schema, map_enum_codes

SUFFIX = ".lymphcase"
JSON_MEMBER = "case.json"

_RoleCode = Annotated[
    Role,
    map_enum_codes(
        {
            "nodal GTV": Role.NODAL_GTV,
            "primary GTV": Role.PRIMARY_GTV,
            "primary CTV": Role.PRIMARY_CTV,
            "surgical bed": Role.BED,
            "level": Role.LEVEL,
            "organ": Role.ORGAN,
            "other": Role.OTHER,
        }
    ),
]
_OriginCode = Annotated[
    Origin,
    map_enum_codes(
        {
            "network": Origin.PREDICTED,
            "edited": Origin.EDITED,
            "drawn": Origin.MANUAL,
            "imported": Origin.IMPORTED,
            "propagated": Origin.PROPAGATED,
        }
    ),
]
_RoiKindCode = Annotated[
    RoiKind,
    map_enum_codes(
        {
            "GTV": RoiKind.GTV,
            "CTV": RoiKind.CTV,
            "PTV": RoiKind.PTV,
            "ORGAN": RoiKind.ORGAN,
            "AVOIDANCE": RoiKind.AVOIDANCE,
            "EXTERNAL": RoiKind.EXTERNAL,
            "CONTROL": RoiKind.CONTROL,
            "": RoiKind.OTHER,
        }
    ),
]
_RoiOriginCode = Annotated[
    RoiOrigin,
    map_enum_codes(
        {
            "AUTOMATIC": RoiOrigin.AUTOMATIC,
            "SEMIAUTOMATIC": RoiOrigin.SEMIAUTOMATIC,
            "MANUAL": RoiOrigin.MANUAL,
        }
    ),
]


class StoredCt(Schema, frozen=True):
    """A reference to an image series outside the case file."""

    patient_name: str
    patient_id: str
    study_date: str
    series_uid: str
    frame_of_reference_uid: str
    sha256: str
    """SHA-256 of the slices' UIDs, positions and voxel values."""
    places: tuple[str, ...]
    """The series' path when saved: absolute, then relative to the case file's directory."""


class StoredMask(Schema, frozen=True):
    start_zyx: tuple[int, int, int]
    shape_zyx: tuple[int, int, int]
    member: str
    """The zip member with the bounding box's voxels, bit-packed in C order."""


class StoredImport(Schema, frozen=True):
    """An ROI as imported from an RTSTRUCT."""

    name: str
    colour_rgb: tuple[int, int, int]
    kind: _RoiKindCode
    origin: _RoiOriginCode
    interpreted_type: str
    contours: tuple[tuple[str, int], ...] | None
    """The ContourGeometricType and point count of each original contour."""
    member: str
    """The zip member with all contour points, as little-endian float64 x, y, z."""
    attributes_member: str | None
    """The zip member with its other DICOM attributes, in Implicit VR Little Endian."""


class StoredStructure(Schema, frozen=True):
    name: str
    role: _RoleCode
    origin: _OriginCode
    colour_rgb: tuple[int, int, int]
    reviewed: bool
    exported: bool
    is_node: bool
    is_role_stated: bool
    sort_name: str | None
    flags: tuple[str, ...]
    mask: StoredMask
    network_mask: StoredMask | None
    imported: StoredImport | None


class StoredTargetEdit(Schema, frozen=True):
    added: StoredMask
    removed: StoredMask


class StoredAdjustments(Schema, frozen=True):
    edits: dict[str, StoredTargetEdit]
    dose_levels: dict[str, str]
    avoided: tuple[str, ...]
    is_bone_invaded: bool


class StoredThresholds(Schema, frozen=True):
    level: float
    residual: float

    @classmethod
    def from_value(cls, thresholds: Thresholds) -> Self:
        return cls(level=thresholds.level, residual=thresholds.residual)

    def to_value(self) -> Thresholds:
        return Thresholds(level=self.level, residual=self.residual)


class StoredModelInfo(Schema, frozen=True):
    name: str
    sha256: str
    trained_on: str
    accuracy: str

    @classmethod
    def from_value(cls, model_info: ModelInfo) -> Self:
        return cls(
            name=model_info.name,
            sha256=model_info.sha256,
            trained_on=model_info.trained_on,
            accuracy=model_info.accuracy,
        )

    def to_value(self) -> ModelInfo:
        return ModelInfo(
            name=self.name, sha256=self.sha256, trained_on=self.trained_on, accuracy=self.accuracy
        )


class StoredAuditEntry(Schema, frozen=True):
    time: str
    user: str
    action: str

    @classmethod
    def from_value(cls, entry: AuditEntry) -> Self:
        return cls(time=entry.time, user=entry.user, action=entry.action)

    def to_value(self) -> AuditEntry:
        return AuditEntry(time=self.time, user=self.user, action=self.action)


class StoredCase(Schema, frozen=True):
    program: str
    ct: StoredCt
    clinical: StoredClinical
    chosen: str
    """The name of the level combination."""
    chosen_reason: str
    ticks: dict[LevelCode, bool]
    """The user's per-level overrides of that combination."""
    tick_reasons: dict[LevelCode, str]
    selected: tuple[LevelCode, ...]
    """The resulting levels, stored so that another risk model or release cannot change them."""
    preset: StoredPreset
    adjustments: StoredAdjustments
    replan: StoredReplan | None
    protocol: StoredProtocol
    thresholds: StoredThresholds
    names: dict[str, str]
    colours: dict[str, str]
    risk_model_name: str
    risk_model_sha256: str
    network: StoredModelInfo | None
    reviewer: str
    hidden: tuple[str, ...]
    structures: tuple[StoredStructure, ...]
    images: tuple[StoredImage, ...]
    audit: tuple[StoredAuditEntry, ...]


CASE_FORMAT = JsonFormat(
    schema=StoredCase,
    noun="case file",
    tag="lymphplanner-case",
    migrations=MIGRATIONS,
    max_bytes=50_000_000,
)
