"""Typeset a PDF from a Typst template in resources/ and JSON data.

The template receives the data as JSON, so user text is never parsed as markup. Only the bundled
Noto fonts are used, so the output does not depend on the system's fonts.
"""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import typst

from lymphplanner.locations import get_resource_path
from lymphplanner.storage.atomic import write_file_atomically


def write_pdf(path: Path, template: str, data: Mapping[str, Any], *, overwrite: bool) -> None:
    """Compile `template`, a file name in resources/, and write the PDF to `path` atomically.

    The template reads `data` with `json(bytes(sys.inputs.data))`. Raise `OutputError` if `path`
    cannot be written, or exists and `overwrite` is false.
    """
    with write_file_atomically(path, overwrite=overwrite) as staged:
        source, inputs = (
            get_resource_path("resources", template).read_bytes(),
            {"data": json.dumps(data)},
        )
        pdf = typst.compile(source, font_paths=_load_fonts(), sys_inputs=inputs, pdf_tags=False)
        assert isinstance(pdf, bytes)
        staged.write_bytes(pdf)


@cache
def _load_fonts() -> typst.Fonts:
    paths: list[Any] = [str(get_resource_path("resources", "fonts"))]
    return typst.Fonts(include_system_fonts=False, include_embedded_fonts=False, font_paths=paths)
