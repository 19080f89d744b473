"""Write a segmentation model's labels without postprocessing."""

from pathlib import Path

from lymphplanner.errors import InputError
from lymphplanner.imaging.file_names import get_image_suffix
from lymphplanner.imaging.image_files import read_ct_image, write_image
from lymphplanner.progress import Progress
from lymphplanner.segmentation.library import load_network
from lymphplanner.segmentation.sliding_window import predict_label_map
from lymphplanner.storage.atomic import validate_output_paths, write_file_atomically


def write_raw_labels(
    model_name: str, image_path: Path, output_path: Path, progress: Progress, *, overwrite: bool
) -> tuple[str, ...]:
    """Run the model `model_name` on the whole image at `image_path`, and write `output_path`.

    Both are NIfTI or NRRD. Returns the reader's warnings. Raises `InputError` and `OutputError`.
    """
    validate_output_paths(output_path, overwrite=overwrite)
    if not get_image_suffix(output_path) or output_path.resolve() == image_path.resolve():
        raise InputError("The output must be a new NIfTI or NRRD file.", path=output_path)
    bundle, image = load_network(model_name), read_ct_image(image_path)
    labels = predict_label_map(bundle, image, progress)
    with write_file_atomically(output_path, overwrite=overwrite) as staged_path:
        write_image(staged_path, image.replace_values(labels))
    return image.warnings
