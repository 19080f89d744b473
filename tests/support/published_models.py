"""Published spread models and their refits to lyDATA.

`PUBLISHED_MODEL`, its posterior moments and its risks are those of doi:10.1038/s41598-025-99978-7.
"""

from dataclasses import replace

import numpy as np

from lymphplanner.risk.accuracy import PUBLISHED_ACCURACY
from lymphplanner.risk.inference import SamplingSettings
from lymphplanner.risk.markov_chain import compute_evolution
from lymphplanner.risk.posterior import Evidence, Posterior, Prior
from lymphplanner.risk.spread import LEVELS, Graph, Midline, ModelKind, SpreadModel
from lymphplanner.risk.spread_fit import fit_spread
from lymphplanner.risk.variants import Pooling, SpreadConfiguration

IPSILATERAL_MODEL = SpreadModel(ModelKind.ONE_SIDED, Graph.parse("I>II>III>IV"))
PUBLISHED_MODEL = SpreadModel()
# Percent, in the order of MODEL.parameter_names.
PUBLISHED_MEANS = np.array(
    [
        *(2.80, 34.89, 5.45, 0.94, 1.83, 2.32),
        *(0.29, 2.46, 0.14, 0.19, 0.05, 0.50),
        *(62.50, 14.23, 15.86, 14.58),
        *(33.87, 8.16, 44.98),
    ]
)
PUBLISHED_SDS = np.array(
    [
        *(0.26, 1.40, 0.66, 0.18, 0.22, 0.26),
        *(0.09, 0.29, 0.07, 0.08, 0.04, 0.17),
        *(16.69, 1.64, 1.93, 3.76),
        *(4.32, 0.48, 1.99),
    ]
)
ALL = " ".join(LEVELS)
# T, crosses, CT-positive ipsi and contra, FNA-positive contra, contra level asked, percent.
PUBLISHED_RISKS = (
    (2, False, "II", "", "", "II", 1.6),
    (2, True, "", "", "", "II", 7.6),
    (2, True, "II III", "", "", "II", 9.1),
    (3, False, "II III", "", "", "II", 2.3),
    (3, True, "II III", "", "", "II", 11.3),
    (3, True, "II III IV", "", "", "III", 2.1),
    (3, True, "II", "II", "", "III", 4.8),
    (3, True, "II", "II", "II", "III", 6.9),
    (3, False, "II", "II", "II", "III", 5.6),
    (3, True, "II III IV", "II", "", "IV", 0.7),
    (3, True, "II III IV", "II III", "", "IV", 2.8),
    (3, True, "II III IV", "II III", "III", "IV", 5.7),
    (3, True, ALL, "II III IV", "IV", "V", 5.5),
    (3, True, ALL, "II III IV V", "", "I", 2.0),
    (3, True, ALL, "II III IV V", "", "VII", 1.5),
)


def compute_risk_percent(t_category, crosses, ipsi, contra, fna, level):
    scan = np.array([np.isin(LEVELS, side.split()) for side in (ipsi, contra)], dtype=float)
    fna_calls = np.where([np.isin(LEVELS, side.split()) for side in ("", fna)], 1, np.nan)
    weights = PUBLISHED_ACCURACY["CT"].compute_state_likelihoods(scan, 2) * PUBLISHED_ACCURACY[
        "FNA"
    ].compute_state_likelihoods(fna_calls, 2)
    evolution = compute_evolution(PUBLISHED_MODEL, PUBLISHED_MEANS[:, None] / 100)
    prior = Prior.from_components(PUBLISHED_MODEL, [(evolution, 1.0)], t_category, Midline(crosses))
    posterior = Posterior(PUBLISHED_MODEL, prior, Evidence(np.moveaxis(weights, 0, 2)[..., None]))
    return 100 * posterior.compute_level_risks()[1, LEVELS.index(level), 0]


def recode_central_as_crossing(cohort):
    """Return `cohort` with central tumours recoded as midline-crossing, as in the paper."""
    midline = np.where(cohort.midline == Midline.CENTRAL, Midline.CROSSING, cohort.midline)
    return replace(cohort, midline=midline)


def refit_published_model(cohort):
    """Fit the oropharynx patients of `cohort`; return their count and the samples in percent."""
    cohort = recode_central_as_crossing(
        cohort.select_patients(np.isin(cohort.subsite, ("C01", "C09", "C10")))
    )
    fitted, _ = fit_spread(
        cohort, SpreadConfiguration(PUBLISHED_MODEL, Pooling.SITE), SamplingSettings(samples=2000)
    )
    return len(cohort), 100 * fitted.parameters[0]


def select_oral_and_oropharyngeal(cohort):
    return cohort.select_patients(np.isin(cohort.pooling_group, ("oral cavity", "oropharynx")))


def fit_tonsil_component_weights(cohort):
    """Fit a two-component mixture to `cohort`; return the tonsil component's weights by subsite."""
    spread = SpreadConfiguration(IPSILATERAL_MODEL, Pooling.MIXTURE, components=2)
    weights = fit_spread(cohort, spread, SamplingSettings())[0].weights
    component = weights["C09"].mean(axis=1).argmax()
    return {code: weights[code][component] for code in np.unique(cohort.subsite).tolist()}
