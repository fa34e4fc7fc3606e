"""Makes networks with seeded random weights give results that are worth comparing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

CANDIDATES = 60  # pairs of a box and a class that pass a detector's threshold
LOGIT_DEVIATION = 4.0


def calibrate_batch_norm(model: Any, images: NDArray[np.float32]) -> None:
    """Set every batch norm's statistics to those it sees on `images`.

    With the initial statistics, the activations of an untrained network shrink layer by layer
    until the output no longer depends on the input, and comparing outputs would prove nothing.
    """
    for layer in model.eval().modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.train().momentum = 1.0
    with torch.no_grad():
        model(torch.from_numpy(images))
    model.eval()


def result_of(part: Any, model: Any, images: NDArray[np.float32]) -> Any:
    seen = []
    with part.register_forward_hook(lambda _module, _inputs, result: seen.append(result)):
        model(torch.from_numpy(images))
    return seen[0]


def calibrate_scores(
    model: Any, head: Any, layers: Sequence[Any], threshold: float, image: NDArray[np.float32]
) -> None:
    """Spread a detector's logits, and favour the background until CANDIDATES scores pass.

    `head` gives the logits, and `layers` are its last. Untrained, all classes score alike, so
    either every box passes or none does, in an order that rounding decides.
    """
    with torch.no_grad():
        for layer in layers:
            layer.bias.zero_()
        logits = result_of(head, model, image).flatten(end_dim=-2).double()
        scale = LOGIT_DEVIATION / logits.std()
        powers = (logits * scale).exp()
        background, classes = powers[:, :1], powers[:, 1:]
        # A score passes while the background's power is multiplied by less than this.
        factors = (classes / threshold - classes.sum(1, keepdim=True)) / background
        bias = factors.flatten().topk(CANDIDATES + 1).values[-2:].mean().log()
        for layer in layers:
            layer.weight *= scale
            layer.bias.view(-1, logits.shape[1])[:, 0] = bias


def calibrate_single_shot(model: Any, image: NDArray[np.float32]) -> None:
    head = model.head.classification_head
    layers = [block[-1] for block in head.module_list]
    calibrate_scores(model, head, layers, model.score_thresh, image)


def calibrate_two_stage(model: Any, image: NDArray[np.float32]) -> None:
    objectness = model.rpn.head.cls_logits
    with torch.no_grad():
        objectness.weight /= result_of(objectness, model, image).std()
    head = model.roi_heads.box_predictor.cls_score
    calibrate_scores(model, head, [head], model.roi_heads.score_thresh, image)
