"""`lymphplanner nodes`: outline, measure and score single nodes, and train a classifier."""

from lymphplanner.cli.common import create_typer_app
from lymphplanner.cli.nodes.classification import (
    print_scores,
    train_node_classifier,
    write_features,
)
from lymphplanner.cli.nodes.geometry import print_measurements, write_outline

app = create_typer_app()
app.info.help = "Single lymph nodes, anywhere in the body."
app.command("outline")(write_outline)
app.command("measure")(print_measurements)
app.command("features")(write_features)
app.command("train")(train_node_classifier)
app.command("score")(print_scores)
