"""Single-thread CPU time of the spread model against lymph-model, and of interactive updates."""

import itertools
import time

import numpy as np

from benchmarks.common import DATA, print_table
from lymphplanner.anatomy.levels import Level
from lymphplanner.anatomy.tumour import Laterality, Site, Tumour
from lymphplanner.planning.clinical import Clinical
from lymphplanner.planning.policy import Policy
from lymphplanner.planning.suggestion import suggest
from lymphplanner.risk.accuracy import PUBLISHED_ACCURACY
from lymphplanner.risk.bundle import load_risk_model
from lymphplanner.risk.cohort_files import read_cohorts
from lymphplanner.risk.findings import Findings
from lymphplanner.risk.markov_chain import compute_evolution
from lymphplanner.risk.posterior import Evidence, Posterior, Prior
from lymphplanner.risk.spread import LEVELS, SIDES, Midline
from lymphplanner.risk.spread_fit import build_training_likelihood
from lymphplanner.risk.variants import SpreadConfiguration
from lymphplanner.settings import Settings
from tests.support.lymph_model import build_peer_model, build_peer_table, convert_peer_parameters
from tests.support.published_models import (
    PUBLISHED_MEANS,
    PUBLISHED_MODEL,
    recode_central_as_crossing,
)

RNG = np.random.default_rng(0)


def sample_parameters(count):
    return PUBLISHED_MEANS[:, None] / 100 * RNG.uniform(0.8, 1.2, (len(PUBLISHED_MEANS), count))


def measure_median_seconds(job, repeats):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        job()
        times.append(time.process_time() - start)
    return np.median(times)


def compare_with_reference(name, actual, reference, count, divisor):
    """Time `actual` against `reference`, with fresh parameters per call to defeat caching."""
    parameters = sample_parameters(count)
    difference = np.abs(actual(parameters) - reference(parameters)).max()
    # Interleaving exposes both implementations to the same system load.
    timings = [
        (
            measure_median_seconds(lambda: actual(sample_parameters(count)), 15),
            measure_median_seconds(lambda: reference(sample_parameters(count)), 1),
        )
        for _ in range(5)
    ]
    actual_seconds, reference_seconds = np.median(timings, axis=0) / divisor
    times = [f"{1000 * seconds:.3g}" for seconds in (reference_seconds, actual_seconds)]
    return [name, *times, f"{reference_seconds / actual_seconds:.0f}", f"{difference:.0e}"]


def benchmark_likelihood():
    cohort = read_cohorts([DATA / "lydata"])
    cohort = recode_central_as_crossing(
        cohort.select_patients(np.isin(cohort.subsite, ("C01", "C09", "C10")))
    )
    peer = build_peer_model(PUBLISHED_MODEL)
    peer.set_modality("scan", spec=1.0, sens=1.0)
    peer.load_patient_data(
        build_peer_table(PUBLISHED_MODEL, cohort.consensus_calls, cohort.t_category, cohort.midline)
    )

    def compute_reference(parameters):
        return np.array(
            [peer.likelihood(convert_peer_parameters(PUBLISHED_MODEL, p)) for p in parameters.T]
        )

    name = f"Likelihood of {len(cohort)} patients, per vector in a batch of 128"
    return compare_with_reference(
        name,
        build_training_likelihood(cohort, SpreadConfiguration(PUBLISHED_MODEL)),
        compute_reference,
        128,
        divisor=128,
    )


def benchmark_risks():
    calls = np.array([[0, 1, 1, 0, 0, 0], [0] * 6], dtype=float)
    peer, ct = build_peer_model(PUBLISHED_MODEL), PUBLISHED_ACCURACY["CT"]
    peer.set_modality("scan", spec=ct.specificity, sens=ct.sensitivity)
    diagnosis = {
        side: {"scan": dict(zip(LEVELS, map(bool, row), strict=True))}
        for side, row in zip(SIDES, calls, strict=True)
    }

    def compute_actual(parameters):
        prior = Prior.from_components(
            PUBLISHED_MODEL,
            [(compute_evolution(PUBLISHED_MODEL, parameters), 1.0)],
            3,
            Midline.CROSSING,
        )
        evidence = Evidence(np.moveaxis(ct.compute_state_likelihoods(calls, 2), 0, 2)[..., None])
        return Posterior(PUBLISHED_MODEL, prior, evidence).compute_level_risks()

    def compute_reference(parameters):
        # One posterior per sample, summed with numpy: quicker than its `risk` for each level.
        result = []
        for values in parameters.T:
            joint = peer.posterior_state_dist(
                convert_peer_parameters(PUBLISHED_MODEL, values),
                None,
                diagnosis,
                "late",
                midext=True,
            )
            result.append([PUBLISHED_MODEL.state_table @ joint.sum(axis=axis) for axis in (1, 0)])
        return np.moveaxis(result, 0, 2)

    return compare_with_reference(
        "One patient's 12 risks, 200 samples", compute_actual, compute_reference, 200, divisor=1
    )


def benchmark_interactions():
    tumours = [Tumour(Site.parse(s), 2, Laterality.LEFT) for s in ("tonsil", "tongue", "C12")]
    findings = [Findings.of(map(Level.parse, s.split())) for s in ("", "L-II", "L-II L-III R-II")]
    findings_cycle, tumour_cycle = itertools.cycle(findings), itertools.cycle(tumours)
    policy = Policy.load(Settings())
    jobs = {
        "Load the bundle and assess": lambda: load_risk_model().assess(tumours[0], findings[1]),
        "Click a level: risks and all combinations": lambda: suggest(
            Clinical(tumours[0], next(findings_cycle)), policy
        ),
        "Change the tumour: the same": lambda: suggest(
            Clinical(next(tumour_cycle), findings[1]), policy
        ),
    }
    return [[name, f"{1000 * measure_median_seconds(job, 21):.1f}"] for name, job in jobs.items()]


if __name__ == "__main__":
    header = [
        "Two-sided evolving model",
        "lymph-model (ms)",
        "LymphPlanner (ms)",
        "Ratio",
        "Difference",
    ]
    print_table(header, [benchmark_likelihood(), benchmark_risks()])
    print_table(["Bundled model", "ms"], benchmark_interactions())
