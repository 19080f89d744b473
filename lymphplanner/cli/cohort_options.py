"""The options that `fit` and `validate` share."""

from pathlib import Path
from typing import Annotated

import typer

from lymphplanner.errors import InputError
from lymphplanner.risk.spread import Graph, ModelKind, SpreadModel
from lymphplanner.risk.variants import (
    DEFAULT_VARIANT,
    AccuracyMethod,
    Pooling,
    SpreadConfiguration,
    Variant,
)

DEFAULT = DEFAULT_VARIANT
DEFAULT_GRAPH = "I>II>III>IV>V, VII"

Cohorts = Annotated[
    list[Path], typer.Argument(metavar="COHORT...", help="CSV or xlsx tables, or folders of them.")
]
KindOption = Annotated[
    ModelKind, typer.Option("--kind", help="The spread model.", case_sensitive=False)
]
PoolingOption = Annotated[
    Pooling, typer.Option("--pooling", help="How subsites share models.", case_sensitive=False)
]
Components = Annotated[int | None, typer.Option(help="Of a mixture.  [default: 4]")]
GraphOption = Annotated[str, typer.Option("--graph", help="Levels and arcs, as paths.")]
ThreeStates = Annotated[
    bool, typer.Option("--three-states", help="Tell microscopic from macroscopic disease.")
]
ByTCategory = Annotated[
    bool, typer.Option("--by-t-category", help="A time prior per T category, not early and late.")
]
Noisy = Annotated[
    bool, typer.Option("--noisy", help="Train on each modality, with its published accuracy.")
]
AccuracyOption = Annotated[
    AccuracyMethod, typer.Option("--accuracy", help="What imaging misses.", case_sensitive=False)
]
Choose = Annotated[
    bool, typer.Option("--choose", help="Take the variant that predicts held-out centres best.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="Same seed, same result.")]


def parse_variant(
    kind: ModelKind,
    pooling: Pooling,
    components: int | None,
    graph: str,
    three_states: bool,
    by_t_category: bool,
    noisy: bool,
    accuracy: AccuracyMethod,
    choose: bool,
) -> Variant | None:
    """Return the model variant for the options, or None with `choose`. Raise `InputError` if
    options conflict.
    """
    if components is not None and pooling is not Pooling.MIXTURE:
        raise InputError("--components needs --pooling mixture.")
    model = SpreadModel(kind, Graph.parse(graph), three_states, by_t_category)
    count = DEFAULT.spread.components if components is None else components
    variant = Variant(SpreadConfiguration(model, pooling, count, noisy), accuracy)
    if choose and variant != DEFAULT:
        raise InputError("--choose picks the variant, so leave out the options that describe one.")
    return None if choose else variant
