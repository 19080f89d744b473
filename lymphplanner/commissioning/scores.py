"""Comparison of two contour sets, per level and per combination of levels."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from lymphplanner.anatomy.levels import Level, Side
from lymphplanner.anatomy.regions import NASOPHARYNX_VOLUMES, Region, parse_region
from lymphplanner.imaging.mask import Mask
from lymphplanner.imaging.metrics import SurfaceDistances, compute_border_offsets, compute_dice

TOLERANCE_MM = 2.0
MISSED_HD95_MM = 100.0
"""A missed target has this, and 0 for both Dice figures, as in Luo et al. (Sci Data 2024)."""
ALL_LEVELS_NAME = "All levels"
BORDERS = ("cranial", "caudal", "anterior", "posterior", "lateral", "medial")

Masks = Mapping[Region, Mask]
_PAPER_NAMES = {region: name for name, region in NASOPHARYNX_VOLUMES.items()}
_WITH_GLAND = {
    replace(region, spares_gland=False): f"{name} with gland"
    for name, region in NASOPHARYNX_VOLUMES.items()
    if region.spares_gland and len(region.levels) > 1
}
_ELECTIVE = {parse_region(name): name for name in ("L-II-IVa", "R-II-IVa")}
_NAMES = {**_ELECTIVE, **_PAPER_NAMES, **_WITH_GLAND}


@dataclass(frozen=True)
class Score:
    structure: str
    region: Region
    reference_cc: float
    test_cc: float
    dice: float
    hd95_mm: float
    surface_dice: float
    offsets_mm: Mapping[str, float]
    """Offset by border name; positive where the tested contour extends further."""

    @property
    def missed(self) -> bool:
        return self.test_cc == 0

    @property
    def volume_difference_cc(self) -> float:
        return self.test_cc - self.reference_cc

    @property
    def volume_difference_percent(self) -> float:
        return 100 * self.volume_difference_cc / self.reference_cc

    @property
    def sort_key(self) -> tuple[bool, bool, int, list[Level], str]:
        """Sort key: single levels, then combinations by size, then organs."""
        region, is_all = self.region, self.structure == ALL_LEVELS_NAME
        return bool(region.organ), is_all, len(region.levels), sorted(region.levels), self.structure


def score_regions(reference: Masks, test: Masks) -> list[Score]:
    """Score each region that both `reference` and `test` define. An empty test mask counts as
    missed.
    """
    pairs = {}
    for region in {*reference, *test, *_NAMES}:
        reference_mask = compose_region(region, reference)
        if (
            reference_mask
            and not reference_mask.is_empty
            and (test_mask := compose_region(region, test))
        ):
            pairs[region] = reference_mask, test_mask
    for region in _WITH_GLAND:
        if replace(region, spares_gland=True) in pairs and region not in reference:
            pairs.pop(region, None)
    scores = [score_region(_NAMES.get(r, str(r)), r, *pair) for r, pair in pairs.items()]
    if unions := unite_common_levels(reference, test):
        scores.append(score_region(ALL_LEVELS_NAME, *unions))
    return sorted(scores, key=lambda entry: entry.sort_key)


def unite_common_levels(reference: Masks, test: Masks) -> tuple[Region, Mask, Mask] | None:
    """Return the levels that `reference` and `test` have in common, and their union in each set."""
    found = {
        region: (reference_mask, test_mask)
        for region in {*reference, *test}
        if region.levels
        and (reference_mask := compose_region(region, reference))
        and (test_mask := compose_region(region, test))
    }
    if not found:
        return None
    grid = next(iter(reference.values())).grid
    first, second = (Mask.from_union(grid, masks) for masks in zip(*found.values(), strict=True))
    return Region(frozenset().union(*(region.levels for region in found))), first, second


def compose_region(region: Region, masks: Masks) -> Mask | None:
    """Return the union of the `masks` that make up exactly `region`, or None if they do not."""
    if region in masks or region.organ:
        return masks.get(region)
    parts, covered = [], set[Level]()
    for part, mask in _find_usable_parts(region, masks):
        parts.append(mask)
        covered |= part.levels
    return Mask.from_union(parts[0].grid, parts) if covered == region.levels else None


def _find_usable_parts(region: Region, masks: Masks) -> Iterator[tuple[Region, Mask]]:
    for part, mask in masks.items():
        if not part.levels or not part.levels <= region.levels:
            continue
        glands = [masks.get(Region.from_structure(gland)) for gland in part.contained_glands]
        if not glands or part.spares_gland == region.spares_gland:
            yield part, mask
        elif all(glands):
            gland = Mask.from_union(mask.grid, filter(None, glands))
            yield part, mask - gland if region.spares_gland else mask | gland


def score_region(name: str, region: Region, reference: Mask, test: Mask) -> Score:
    """Compute the overlap, surface distances and border offsets (mm) of `test` against
    `reference`.
    """
    if test.is_empty:
        return Score(name, region, reference.volume_cc, 0.0, 0.0, MISSED_HD95_MM, 0.0, {})
    distances, offsets = (
        SurfaceDistances.from_masks(reference, test),
        compute_border_offsets(test, reference),
    )
    lateral, medial = offsets.left_mm, offsets.right_mm
    if region.side is Side.RIGHT:
        lateral, medial = medial, lateral
    elif region.side is None and lateral is not None and medial is not None:
        lateral, medial = (lateral + medial) / 2, None
    ends = offsets.cranial_mm, offsets.caudal_mm, offsets.anterior_mm, offsets.posterior_mm
    by_border = zip(BORDERS, (*ends, lateral, medial), strict=True)
    return Score(
        name,
        region,
        reference.volume_cc,
        test.volume_cc,
        compute_dice(reference, test),
        distances.hd95_mm,
        distances.compute_surface_dice(TOLERANCE_MM),
        {border: mm for border, mm in by_border if mm is not None},
    )
