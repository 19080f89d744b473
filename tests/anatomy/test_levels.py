import pytest

from lymphplanner.anatomy.combinations import COMBINATIONS
from lymphplanner.anatomy.levels import ALL_LEVELS, Level, Side
from lymphplanner.anatomy.organs import SUBMANDIBULAR
from lymphplanner.errors import InputError


@pytest.mark.parametrize("text", ["L-IVa", "l-iva", " left IVA ", "L_IVa", "LN_Neck_IVA_L"])
def test_level_spellings_are_parsed(text):
    assert Level.parse(text) == Level("IVa", Side.LEFT)


@pytest.mark.parametrize("text", ["II", "L-Ia", "L-VII", "X-II", ""])
def test_an_ambiguous_or_unknown_level_is_refused(text):
    with pytest.raises(InputError, match="Unknown level"):
        Level.parse(text)


def test_roi_names_are_unique_and_at_most_16_characters():
    names = {level.roi_name for level in ALL_LEVELS}
    assert len(names) == len(ALL_LEVELS)
    assert max(map(len, names)) <= 16


def test_the_thirteen_nasopharynx_volumes():
    assert len(COMBINATIONS) == 13
    assert {str(level) for level in COMBINATIONS["R_IV+Vb+Vc"].levels} == {"R-IVa", "R-Vb", "R-Vc"}
    assert COMBINATIONS["L_Ib-V"].minus_organs == {SUBMANDIBULAR[Side.LEFT]}
    assert not COMBINATIONS["B_II-V"].minus_organs
