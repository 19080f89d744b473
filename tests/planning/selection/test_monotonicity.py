"""A worse finding, a larger burden or less information never shrinks the guideline's selection."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from lymphplanner.anatomy.levels import ALL_LEVELS, Side
from lymphplanner.anatomy.tumour import SITES, Laterality, Tumour
from lymphplanner.planning.clinical import EDITIONS, Burden, Clinical, Intent
from lymphplanner.planning.protocol import load_protocol
from lymphplanner.planning.selection.guideline import apply_protocol
from lymphplanner.planning.selection.n_category import list_allowed_categories
from lymphplanner.risk.findings import Findings, Status

PROTOCOL = load_protocol()
MITIGATING_KEYS = {"low-grade", "adenoid-cystic", "p16-negative"}
SPREAD_KEYS = [each.key for each in PROTOCOL.conditions if each.key not in MITIGATING_KEYS]

optional_booleans = st.none() | st.booleans()
levels = st.sampled_from(ALL_LEVELS)
burdens = st.builds(Burden, optional_booleans, st.none() | st.integers(5, 90), optional_booleans)
tumours = st.builds(
    Tumour,
    st.sampled_from([site for site in SITES if PROTOCOL.covers_site(site)]),
    st.integers(0, 4),
    st.sampled_from(Laterality),
    optional_booleans,
    optional_booleans,
)
patients = st.builds(
    Clinical,
    tumours,
    st.builds(Findings.of, st.frozensets(levels, max_size=3)),
    st.fixed_dictionaries(dict.fromkeys(Side, burdens)),
    conditions=st.dictionaries(
        st.sampled_from([*SPREAD_KEYS, *sorted(MITIGATING_KEYS)]), st.booleans(), max_size=3
    ),
    intent=st.sampled_from(Intent),
    edition=st.sampled_from(EDITIONS),
)


def assert_no_smaller(clinical, variants):
    """Assert that each of `variants` selects all levels of `clinical`, and gains no one-sided
    option.
    """

    def select_levels(patient):
        guideline = apply_protocol(PROTOCOL, patient.tumour, patient)
        return {*guideline.reasons, *patient.positive_levels, *patient.equivocal_levels}, guideline

    expected_levels, guideline = select_levels(clinical)
    for variant in variants:
        variant_levels, variant_guideline = select_levels(variant)
        assert expected_levels <= variant_levels, variant
        if variant_guideline.one_sided and variant.positive_levels == clinical.positive_levels:
            assert guideline.one_sided or guideline.no_elective_neck, variant


def replace_burden(clinical, side, **values):
    burden = replace(clinical.burdens[side], **values)
    return replace(clinical, burdens={**clinical.burdens, side: burden})


def replace_tumour(clinical, **values):
    return replace(clinical, tumour=replace(clinical.tumour, **values))


@settings(max_examples=300)
@given(patients, levels, st.sampled_from(SPREAD_KEYS))
def test_worse_finding_never_shrinks_the_guideline(clinical, level, key):
    def with_status(status):
        return replace(clinical, findings=clinical.findings.with_status(level, status))

    assert_no_smaller(with_status(Status.NEGATIVE), [with_status(Status.EQUIVOCAL)])
    assert_no_smaller(with_status(Status.EQUIVOCAL), [with_status(Status.POSITIVE)])
    assert_no_smaller(
        clinical,
        [
            replace(clinical, conditions={**clinical.conditions, key: True}),
            replace_tumour(clinical, t_category=min(4, clinical.tumour.t_category + 1)),
            replace_tumour(clinical, crosses_midline=True),
        ],
    )


@settings(max_examples=300)
@given(patients, st.sampled_from(Side), st.integers(5, 90), st.integers(1, 60))
def test_larger_burden_never_shrinks_the_guideline(clinical, side, size_mm, growth_mm):
    clinical = replace_burden(clinical, side, largest_mm=size_mm)
    changes = {"several": True, "largest_mm": size_mm + growth_mm, "extranodal": True}
    assert_no_smaller(
        clinical, [replace_burden(clinical, side, **{k: v}) for k, v in changes.items()]
    )


@settings(max_examples=300)
@given(patients, st.sampled_from(Side), levels, st.data())
def test_less_information_never_shrinks_the_guideline(clinical, side, level, data):
    category = data.draw(st.sampled_from([None, *list_allowed_categories(clinical)]))
    clinical = replace(clinical, n_category=category)
    unimaged = clinical.findings.with_status(
        {level} - clinical.positive_levels, Status.NOT_ASSESSED
    )
    answers = {k: v for k, v in clinical.conditions.items() if k not in MITIGATING_KEYS}
    assert_no_smaller(
        clinical,
        [
            *(replace_burden(clinical, side, **{name: None}) for name in vars(Burden())),
            replace(clinical, n_category=None),
            replace(clinical, findings=unimaged),
            replace(clinical, conditions=answers),
            replace_tumour(clinical, p16=None),
            replace_tumour(clinical, crosses_midline=None),
        ],
    )
