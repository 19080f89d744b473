import pytest

from lymphplanner.anatomy.tumour import SITES, Laterality, Site, SiteGroup, Tumour, parse_t_category
from lymphplanner.errors import InputError


@pytest.mark.parametrize(
    ("text", "code", "group"),
    [
        (" Tonsil ", "C09", SiteGroup.OROPHARYNX),
        ("c09.9", "C09", SiteGroup.OROPHARYNX),
        ("base-of-tongue", "C01", SiteGroup.OROPHARYNX),
        ("C02.4", "C01", SiteGroup.OROPHARYNX),
        ("tongue", "C02", SiteGroup.ORAL_CAVITY),
        ("C05.0", "C05", SiteGroup.ORAL_CAVITY),
        ("C05.2", "C05.1", SiteGroup.OROPHARYNX),
        ("C320", "C32.0", SiteGroup.LARYNX),
        ("C32.9", "C32", SiteGroup.LARYNX),
        ("C77.0", "C80", SiteGroup.OTHER),
    ],
)
def test_site_parse_returns_code_and_group(text, code, group):
    assert (Site.parse(text).code, Site.parse(text).group) == (code, group)


def test_site_formatting_round_trips():
    for site in SITES:
        assert {Site.parse(text) for text in (site.code, site.name, str(site))} == {site}


@pytest.mark.parametrize("text", ["", "C50", "C9", "toe", "palate"])
def test_site_parse_rejects_unknown_or_ambiguous_text(text):
    with pytest.raises(InputError):
        Site.parse(text)


def test_parse_t_category_validates_text():
    assert [parse_t_category(text) for text in ("0", "T1", "cT2", " pt4a", "3.0")] == [
        0,
        1,
        2,
        4,
        3,
    ]
    for text in ("5", "Tx", "2.5", ""):
        with pytest.raises(InputError):
            parse_t_category(text)


def test_central_tumour_crosses_midline():
    assert Tumour(SITES[0], 1, Laterality.CENTRAL).crosses_midline
