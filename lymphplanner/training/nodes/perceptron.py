"""The five-layer perceptron of one phase. The paper gives no widths; `WIDTHS` is a choice."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn

from lymphplanner.nodes.evaluation import Booleans, Floats

WIDTHS = (64, 32, 16, 8, 1)
_STEPS, _EARLY_STOPPING_STEPS, _VALIDATION_INTERVAL = 400, 60, 5
_DROPOUT = 0.3


def train_layers(
    values: Floats, label: Booleans, validation: Booleans, seed: int
) -> tuple[tuple[Floats, Floats], ...]:
    """Train on standardised `values`, with early stopping on the rows in the `validation` mask.

    Return each layer's (weight, bias) at the minimum validation loss.
    """
    inputs, targets = torch.tensor(values).float(), torch.tensor(label[:, None]).float()
    training_batch, validation_batch = (
        (inputs[part], targets[part]) for part in map(torch.tensor, (~validation, validation))
    )
    loss = nn.BCEWithLogitsLoss(pos_weight=(1 - targets).sum() / targets.sum())
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        layers = [nn.Linear(*sizes) for sizes in pairwise((values.shape[1], *WIDTHS))]
        hidden = (part for layer in layers[:-1] for part in (layer, nn.ReLU()))
        model = nn.Sequential(nn.Dropout(_DROPOUT), *hidden, layers[-1])
        optimiser = torch.optim.AdamW(model.parameters(), 3e-3, weight_decay=0.1, fused=True)
        best_loss, best_step, best_weights = np.inf, 0, []
        for step in range(1, _STEPS + 1):
            optimiser.zero_grad()
            loss(model.train()(training_batch[0]), training_batch[1]).backward()
            optimiser.step()
            if step % _VALIDATION_INTERVAL == 0:
                with torch.no_grad():
                    validation_loss = float(
                        loss(model.eval()(validation_batch[0]), validation_batch[1])
                    )
                if validation_loss < best_loss:
                    best_loss, best_step = validation_loss, step
                    best_weights = [
                        (_convert_to_array(layer.weight), _convert_to_array(layer.bias))
                        for layer in layers
                    ]
                elif step - best_step >= _EARLY_STOPPING_STEPS:
                    break
    return tuple(best_weights)


def _convert_to_array(parameter: torch.Tensor) -> Floats:
    return parameter.detach().numpy().astype(float)
