"""NIfTI and NRRD file names, resolved without importing SimpleITK."""

from pathlib import Path

from lymphplanner.errors import InputError

IMAGE_SUFFIXES = (".nii.gz", ".nii", ".nrrd")
_UNSUPPORTED_FORMATS = {
    **dict.fromkeys((".mha", ".mhd"), "MetaImage"),
    **dict.fromkeys((".hdr", ".nhdr"), "a detached header"),
    **dict.fromkeys((".npy", ".npz"), "a NumPy array"),
}


def check_image_format(path: Path) -> None:
    """Raise `InputError` if `path` is a file in an image format that is not read."""
    if (name := _UNSUPPORTED_FORMATS.get(path.suffix.lower())) and path.is_file():
        advice = f"Save it with its orientation as one of {', '.join(IMAGE_SUFFIXES)}."
        raise InputError(f"This format is not read: {name}.", path=path, advice=advice)


def get_image_suffix(path: Path) -> str | None:
    """Return the entry of `IMAGE_SUFFIXES` that `path` ends with, ignoring case, or None."""
    return next((suffix for suffix in IMAGE_SUFFIXES if path.name.lower().endswith(suffix)), None)


def get_label_sidecar_path(label_map: Path) -> Path:
    """Return the path of the JSON sidecar that names the label values of `label_map`."""
    return label_map.with_name(label_map.name[: -len(get_image_suffix(label_map) or "")] + ".json")
