"""Checks of the nodes against the levels and the stated burden."""

import pytest

from lymphplanner.anatomy.levels import Side
from lymphplanner.planning.checks.check import Severity
from lymphplanner.planning.clinical import Burden
from lymphplanner.planning.node_commands import add_node
from lymphplanner.planning.structures.structure import Role
from tests.support.case_queries import join_check_messages


@pytest.mark.parametrize(("y_mm", "is_reported"), [(-9, False), (40, True)])
def test_nodal_gtv_outside_every_level_is_reported(tonsil_case, neck_phantom, y_mm, is_reported):
    tonsil_case.add_structure("GTVn", Role.NODAL_GTV, neck_phantom.make_sphere(33, y_mm, 93, 5))
    assert ("lies outside every level" in join_check_messages(tonsil_case)) == is_reported


def test_burden_milder_than_the_gtvs_is_reported(tonsil_case, neck_phantom):
    tonsil_case.add_structure("GTVn", Role.NODAL_GTV, neck_phantom.make_sphere(38, -9, 90, 22))
    tonsil_case.set_burden(Side.LEFT, Burden(False, 44, False))
    assert "nodal GTV" not in join_check_messages(tonsil_case).replace("A nodal GTV lies in", "")
    tonsil_case.set_burden(Side.LEFT, Burden(False, 15, False))
    tonsil_case.add_structure("GTVn2", Role.NODAL_GTV, neck_phantom.make_sphere(38, -9, 54, 4))
    messages = join_check_messages(tonsil_case)
    assert "selected for nodes of up to 15 mm" in messages and "one node is stated" in messages


def test_outlined_node_is_listed_until_it_is_reviewed(tonsil_case, neck_phantom):
    name = add_node(tonsil_case, neck_phantom.make_sphere(38, -9, 90, 5))
    tonsil_case.set_role(name, Role.NODAL_GTV)
    assert f"{name} was outlined automatically" in join_check_messages(tonsil_case)
    tonsil_case.set_reviewed(name)
    assert name not in join_check_messages(tonsil_case)


@pytest.mark.parametrize(
    ("extranodal", "expected"), [(True, [Severity.WARNING]), (None, [Severity.NOTE]), (False, [])]
)
def test_extranodal_extension_asks_for_the_muscle(tonsil_case, neck_phantom, extranodal, expected):
    tonsil_case.add_structure("GTVn", Role.NODAL_GTV, neck_phantom.make_sphere(46, -9, 90, 7))
    tonsil_case.set_burden(Side.LEFT, Burden(False, 20, extranodal))
    checks = [check for check in tonsil_case.checks() if "muscle along L-II" in check.message]
    assert [check.severity for check in checks] == expected
