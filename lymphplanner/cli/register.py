"""`lymphplanner register`: register two images, and resample the moving one."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lymphplanner.cli.common import (
    Overwrite,
    create_progress_printer,
    create_typer_app,
    print_warning,
)
from lymphplanner.dicom.loaded_image import load_image
from lymphplanner.errors import InputError, OutputError
from lymphplanner.imaging.label_maps import read_label_image
from lymphplanner.storage.atomic import validate_output_paths
from lymphplanner.workflows.register import (
    REGISTRATION_FILE_NAMES,
    register_pair,
    write_registration_files,
)

_IMAGE_HELP = "A DICOM directory or zip of a CT, PET or MR, or a NIfTI or NRRD file."

app = create_typer_app()
SeriesOption = Annotated[
    str | None, Option(metavar="UID", help="That image's series, where there are several.")
]


@app.command()
def register_images(
    fixed: Annotated[Path, Argument(help=_IMAGE_HELP, metavar="FIXED")],
    moving: Annotated[Path, Argument(help="The image to align with it.", metavar="MOVING")],
    output: Annotated[
        Path, Option("--output", "-o", help="The directory to write.", metavar="DIR")
    ],
    deformable: Annotated[
        bool, Option("--deformable", help="Also deform. Both images must be CTs.")
    ] = False,
    labels: Annotated[
        Path | None, Option(metavar="LABELMAP", help="A label map of MOVING, to resample too.")
    ] = None,
    reg: Annotated[
        Path | None, Option(metavar="FILE", help="Apply this DICOM REG object instead.")
    ] = None,
    ignore_frame: Annotated[
        bool, Option("--ignore-frame", help="Register even within one frame of reference.")
    ] = False,
    fixed_series: SeriesOption = None,
    moving_series: SeriesOption = None,
    overwrite: Overwrite = False,
) -> None:
    """Register MOVING to the neck of FIXED, and write it on the grid of FIXED."""
    if reg and (deformable or ignore_frame):
        raise InputError("--reg cannot be combined with --deformable or --ignore-frame.")
    if output.is_file():
        raise OutputError("This is a file, not a directory.", path=output)
    output_paths = [output / name for name in REGISTRATION_FILE_NAMES]
    for path in filter(None, (fixed, moving, labels, reg)):
        if path.resolve() in map(Path.resolve, output_paths):
            raise OutputError("The output would replace this input.", path=path)
    validate_output_paths(*output_paths, overwrite=overwrite)
    progress = create_progress_printer()
    fixed_image = load_image(fixed, fixed_series, progress, series_option="--fixed-series")
    moving_image = load_image(moving, moving_series, progress, series_option="--moving-series")
    label_image = read_label_image(labels, moving_image.image) if labels else None
    pair = register_pair(
        fixed_image,
        moving_image,
        progress,
        is_deformable=deformable,
        ignore_frame=ignore_frame,
        reg_path=reg,
    )
    progress(0.9, "Resampling")
    summary = write_registration_files(pair, label_image, output, overwrite=overwrite)
    for warning in summary["warnings"]:
        print_warning(warning)
    print(f"Registration ({pair.method}). {pair.registration.quality.format_summary()}")
    print(f"Wrote {', '.join(summary['files'])} in {output}")
