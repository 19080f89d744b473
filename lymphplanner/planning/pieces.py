"""Splitting of a structure, such as a `GTV` with the primary and its nodes, into components."""

from lymphplanner.planning.case import Case


def split_structure(case: Case, name: str) -> list[str]:
    """Copy each connected component of the structure `name` in `case` to a new structure, and
    return the new names. See `StructureEditor.split_structure`.
    """
    return case.editor.split_structure(name)
