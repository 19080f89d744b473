"""Undo, transactions, snapshots and change notification."""

import random

import pytest

from lymphplanner.anatomy.levels import Level
from lymphplanner.planning.case import Case
from lymphplanner.planning.selection.overrides import MissingReasonError
from lymphplanner.planning.structures.structure import Origin, Role
from lymphplanner.planning.undo.changes import Change, find_changed_structures
from lymphplanner.risk.findings import Status

parse_level = Level.parse
II = "LN_Neck_II_L"


def test_undo_and_redo_restore_each_state_of_a_random_command_sequence(tonsil_case, neck_phantom):
    def capture_state():
        structures = [
            (s.name, s.mask.box, s.mask.voxels.tobytes(), s.origin, s.reviewed)
            for s in tonsil_case.structures.values()
        ]
        return structures, tonsil_case.clinical, tonsil_case.selected

    rng, captured_states = random.Random(1), [capture_state()]
    for step in range(60):
        name, level = (
            rng.choice(list(tonsil_case.structures)),
            rng.choice(list(tonsil_case.level_masks)),
        )
        structure, ball = (
            tonsil_case.structures[name],
            neck_phantom.make_sphere(38, -9, rng.uniform(20, 110), 25),
        )
        before = tonsil_case.state
        match rng.randrange(7):
            case 0:
                tonsil_case.replace_masks({name: structure.mask | ball, II: ball})
            case 1:
                tonsil_case.replace_masks({name: structure.mask - ball})
            case 2:
                tonsil_case.add_structure(f"Extra{step}", mask=ball)
            case 3 if structure.origin is Origin.MANUAL:
                tonsil_case.remove_structure(name)
            case 4:
                tonsil_case.set_reviewed(name)
            case 5:
                tonsil_case.mark(level, rng.choice(list(Status)))
            case _:
                tonsil_case.tick(level, level not in tonsil_case.selected, "test")
        if tonsil_case.state is not before:
            captured_states.append(capture_state())
    assert len(captured_states) > 40
    for expected in reversed(captured_states[:-1]):
        tonsil_case.undo()
        assert capture_state() == expected
    for expected in captured_states[1:]:
        tonsil_case.redo()
        assert capture_state() == expected


def test_undo_record_stores_only_changed_voxels(segmented_case, neck_phantom):
    stroke_mask = neck_phantom.make_sphere(50, 0, 90, 3)
    segmented_case.replace_masks({II: segmented_case.structures[II].mask | stroke_mask})
    assert (
        segmented_case.store.undo_stack.undo_records[-1].structures[II].mask.voxels.size
        <= stroke_mask.voxels.size
    )


def test_late_segmentation_is_not_undone_and_preserves_edits(neck_phantom, default_policy):
    case = Case(neck_phantom.ct, default_policy)
    case.set_positive("L-II")
    case.editor.accept_segmentation(neck_phantom.segmentation)
    case.undo()
    assert case.clinical.findings is None and len(case.level_masks) == 23
    ball = neck_phantom.make_sphere(38, -9, 90, 8)
    case.replace_masks({II: ball})
    case.editor.accept_segmentation(neck_phantom.segmentation)
    assert case.structures[II].mask is ball


def test_failed_transaction_rolls_back_without_notification(tonsil_case):
    notifications, before, audit_length = [], tonsil_case.state, len(tonsil_case.audit)
    tonsil_case.subscribe(notifications.append)
    with pytest.raises(MissingReasonError), tonsil_case.one_step("Both"):
        tonsil_case.tick(parse_level("R-II"), False)
        tonsil_case.tick(parse_level("L-II"), False)
    assert (
        tonsil_case.state is before and not notifications and len(tonsil_case.audit) == audit_length
    )
    tonsil_case.tick(parse_level("R-II"), False)
    assert notifications == [Change.SELECTION | Change.TARGETS]
    assert tonsil_case.audit[-1].action == tonsil_case.store.undo_stack.undo_label == "Untick R-II"


def test_snapshot_is_unaffected_by_later_commands(tonsil_case):
    snapshot = tonsil_case.snapshot()
    tonsil_case.tick(parse_level("R-II"), False)
    assert snapshot.selected - tonsil_case.selected == {parse_level("R-II")}


def test_first_segmentation_does_not_set_is_modified(segmented_case):
    assert not segmented_case.is_modified
    segmented_case.set_reviewed(II)
    assert segmented_case.is_modified


def test_change_flags_name_only_the_affected_parts(tonsil_case, neck_phantom):
    mask, contours = neck_phantom.make_sphere(38, -9, 90, 7), Change.STRUCTURES | Change.CONTOURS
    notifications = []
    tonsil_case.subscribe(notifications.append)
    for command, arguments, expected in (
        (tonsil_case.set_reviewed, [II], Change.STRUCTURES),
        (tonsil_case.undo, [], Change.STRUCTURES),
        (tonsil_case.set_exported, [II, False], Change.STRUCTURES),
        (tonsil_case.editor.set_colour, [II, (1, 2, 3)], Change.STRUCTURES | Change.COLOURS),
        (tonsil_case.visibility.set_visible, [II, False], Change.VISIBILITY),
        (tonsil_case.replace_masks, [{II: mask}], contours | Change.TARGETS),
        (tonsil_case.add_structure, ["Lump", Role.OTHER, mask], contours),
        (tonsil_case.set_role, ["Lump", Role.NODAL_GTV], Change.STRUCTURES | Change.TARGETS),
        (tonsil_case.remove_structure, ["Lump"], contours | Change.TARGETS),
        (tonsil_case.set_preset, ["66/60/54"], Change.PRESET | Change.TARGETS),
        (tonsil_case.set_positive, ["L-III"], Change.CLINICAL | Change.SELECTION | Change.TARGETS),
    ):
        notifications.clear()
        command(*arguments)
        assert notifications == [expected], command


def test_find_changed_structures_lists_added_and_edited_names(tonsil_case):
    before = tonsil_case.state
    tonsil_case.set_reviewed(II)
    tonsil_case.add_structure("Lump")
    assert find_changed_structures(before, tonsil_case.state) == {II, "Lump"}


def test_snapshot_reuses_derived_values_while_their_inputs_are_unchanged(tonsil_case):
    snapshot, suggestion = tonsil_case.snapshot(), tonsil_case.suggestion
    assert tonsil_case.snapshot() is snapshot
    tonsil_case.set_reviewed(II)
    assert tonsil_case.snapshot() is not snapshot and tonsil_case.suggestion is suggestion
    tonsil_case.set_positive("L-III")
    assert tonsil_case.suggestion is not suggestion
