"""Outlined nodes and classifier findings are identified by typed fields, not by their names."""

from lymphplanner.anatomy.levels import Level
from lymphplanner.planning import classifier_findings, node_commands
from lymphplanner.planning.case import Case
from lymphplanner.risk.findings import ExtraFinding


def test_only_outlined_nodes_are_found_before_and_after_reopening(
    segmented_case, neck_phantom, tmp_path
):
    outlined, lookalike = (
        neck_phantom.make_sphere(38, -9, 90, 6),
        neck_phantom.make_sphere(-38, -9, 60, 6),
    )
    name = node_commands.add_node(segmented_case, outlined)
    segmented_case.add_structure("Node7", mask=lookalike)
    segmented_case.save(tmp_path / "a.lymphcase")
    for case in (segmented_case, Case.open(tmp_path / "a.lymphcase")):
        for mask, expected in ((outlined, name), (lookalike, None)):
            index_zyx = tuple(case.grid.to_index(mask.centroid_lps).round().astype(int))
            assert node_commands.find_node_at(case.snapshot(), index_zyx) == expected


def test_only_classifier_findings_are_withdrawn_after_reopening(tonsil_case, tmp_path):
    level = Level.parse("L-III")
    lookalike = ExtraFinding("the node classifier on Node1", level, True, 0.8, 0.7)
    scored = ExtraFinding("any name", level, False, 0.8, 0.7, from_classifier=True)
    tonsil_case.set_findings(tonsil_case.clinical.findings.with_extra(lookalike).with_extra(scored))
    tonsil_case.save(tmp_path / "a.lymphcase")
    case = Case.open(tmp_path / "a.lymphcase")
    assert classifier_findings.has_findings(case)
    classifier_findings.withdraw_findings(case)
    assert case.clinical.findings.extras == (lookalike,)
    assert not classifier_findings.has_findings(case)
