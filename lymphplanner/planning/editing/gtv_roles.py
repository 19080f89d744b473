"""Assignment of the lesions' guessed or corrected roles to structures."""

from collections.abc import Mapping, Sequence

from lymphplanner.errors import InputError
from lymphplanner.planning.editing.structure_editor import StructureEditor
from lymphplanner.planning.structures.structure import Role
from lymphplanner.planning.targets.lesions import Lesion


def assign_lesion_roles(
    editor: StructureEditor, lesions: Sequence[Lesion], roles: Mapping[str, Role]
) -> None:
    """Give each of `lesions` its entry in `roles`, else its own role, through `editor`.

    A structure with several components is split if it has no role yet, or if `roles` changes one
    of them. Raises `InputError` if a key of `roles` is not a lesion's name.
    """
    names = [lesion.name for lesion in lesions]
    for name in roles.keys() - names:
        advice = f"Found: {', '.join(names) or 'none'}."
        raise InputError(f"There is no GTV component called {name!r}.", advice=advice)
    component_names: dict[str, list[str]] = {}
    for lesion in lesions:
        role = roles.get(lesion.name, lesion.role)
        if lesion.is_confirmed and role is lesion.role:
            continue
        if lesion.name != lesion.source and lesion.source not in component_names:
            component_names[lesion.source] = editor.split_structure(
                lesion.source, lesion.source_components
            )
        split_names = component_names.get(lesion.source, [lesion.source])
        editor.set_role(split_names[lesion.component_index], role)
