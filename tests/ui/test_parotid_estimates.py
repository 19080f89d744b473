"""Parotid dose estimates on the combination cards."""

from lymphplanner import Side
from lymphplanner.anatomy.organs import PAROTID
from lymphplanner.planning.parotid_doses import estimate_parotid_doses, format_parotid_doses
from lymphplanner.segmentation.result import Segmentation


def test_each_card_shows_the_estimate_of_its_own_levels(user_with_plan, neck):
    user, boxes = user_with_plan, neck.segmentation
    glands = {PAROTID[s]: neck.make_box((48, 60), (-24, 6), (84, 108), s) for s in Side}
    user.case.editor.accept_segmentation(Segmentation(boxes.levels, glands, (), boxes.model_info))
    cards = user.window.combinations.cards_by_name.values()
    user.wait_until(lambda: all(card.parotids.isVisible() for card in cards))
    assert len(cards) > 1
    for card in cards:
        expected = estimate_parotid_doses(user.case.snapshot(), card.option.levels)
        assert len(expected) == 2 and card.parotids.text().endswith(format_parotid_doses(expected))
