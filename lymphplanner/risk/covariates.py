"""Binary patient covariates, each an odds ratio per side on the imaging-negative levels."""

from collections.abc import Mapping, Sequence
from enum import Enum

import numpy as np

from lymphplanner.anatomy.tumour import SiteGroup
from lymphplanner.risk.spread import Floats, Midline

NEAR_MIDLINE_MM = 5.0


class Covariate(Enum):
    """The values are the names that are displayed for the underlying inputs."""

    N3 = "N category"
    """N3, in a neck with a level that is positive on imaging."""
    P16 = "p16 status"
    """A p16-positive tumour of the oropharynx."""
    NEAR_MIDLINE = "distance to the midline"
    """A tumour within `NEAR_MIDLINE_MM` of the midline that does not cross it."""


def evaluate_covariates(
    covariates: Sequence[Covariate],
    inputs: Mapping[Covariate, Floats],
    *,
    site_group: np.ndarray | str,
    midline: np.ndarray | Midline,
    imaging: Floats,
) -> Floats:
    """Return the indicators `[covariate, patient]` of `covariates`; an unknown input gives 0.

    `inputs` holds the N category (0-3), the p16 status (0 or 1) and the distance in mm per patient.
    `site_group` holds values of `SiteGroup`, and `imaging` is `[side, level, patient]`.
    """
    unknown = np.full(imaging.shape[-1], np.nan)
    n_category, p16, distance_mm = (inputs.get(each, unknown) for each in Covariate)
    indicators = {
        Covariate.N3: (n_category == 3) & (imaging == 1).any(axis=(0, 1)),
        Covariate.P16: (p16 == 1) & np.equal(site_group, SiteGroup.OROPHARYNX.value),
        Covariate.NEAR_MIDLINE: (distance_mm <= NEAR_MIDLINE_MM) & (midline == Midline.LATERAL),
    }
    return np.array([indicators[each] for each in covariates], float).reshape(-1, len(unknown))
