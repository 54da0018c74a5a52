"""Scoring a segmenter against pixel masks or patch labels."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from css_wsss.data.images import read_image
from css_wsss.data.layout import Pair
from css_wsss.data.masks import read_mask
from css_wsss.data.patches import Patch
from css_wsss.inference.segmenter import Segmenter
from css_wsss.metrics import LabelF1, Scores
from css_wsss.metrics.scores import by_class, plain
from css_wsss.threads import thread_map


def score_pairs(
    segmenter: Segmenter,
    pairs: Iterable[Pair],
    *,
    boundaries: bool = True,
    read: Callable[[Path], np.ndarray] = read_image,
) -> Scores:
    """Scored on the plain argmax. The masks travel past the network, never through it."""
    spec = segmenter.card.dataset
    scores = Scores(spec.classes, boundaries=boundaries).to(segmenter.device)
    for truth, prediction in segmenter.masks(thread_map(lambda p: (read_mask(p.mask, spec), read(p.image)), pairs)):
        scores.update(prediction, torch.from_numpy(truth).to(prediction.device))
    return scores


def score_labels(segmenter: Segmenter, patches: Sequence[Patch]) -> dict[str, Any]:
    metric = LabelF1(len(segmenter.classes)).to(segmenter.device)
    for label, prediction in segmenter.masks(thread_map(lambda p: (p.label, read_image(p.path)), patches)):
        metric.update(prediction, torch.tensor(label))
    f1 = metric.compute()
    return {"mean_label_f1": plain(f1.nanmean()), "label_f1": by_class(f1, segmenter.classes)}
