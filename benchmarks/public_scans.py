"""The public scans, and the command-line option that selects the models to measure on them."""

import argparse
from pathlib import Path

from benchmarks.common import CACHE, DATA
from lymphplanner.locations import get_resource_path
from lymphplanner.segmentation.bundle import load_bundle
from lymphplanner.training.labelling.public_scans import PublicScans

PUBLIC_SCANS = PublicScans(DATA, CACHE)


def create_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--models",
        type=lambda text: load_bundle(Path(text)),
        nargs="+",
        default=[load_bundle(get_resource_path("models", "levels"))],
        help="bundle directories; by default the bundled model",
    )
    return parser


def format_model(bundle):
    return f"{bundle.manifest.name} ({bundle.manifest.sha256[:8]})"
