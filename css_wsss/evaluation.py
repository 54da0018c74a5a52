"""Scoring a folder of predicted masks against a folder of true ones."""

from pathlib import Path
from typing import Any

import torch

from css_wsss.data.catalogue import read_fitting_mask
from css_wsss.data.layout import MASK_FOLDERS, Pair, find_folder, pair_files
from css_wsss.data.masks import read_mask
from css_wsss.data.spec import DatasetSpec
from css_wsss.errors import UserError, raise_together
from css_wsss.metrics import Scores
from css_wsss.progress import progress
from css_wsss.threads import batched, thread_map

PAIRS_A_TASK = 50


def evaluate_folders(predictions: Path, truths: Path, spec: DatasetSpec) -> dict[str, Any]:
    for folder in (predictions, truths):
        if not folder.is_dir():
            raise UserError(f"{folder} is not a folder. Check --pred and --truth.")
    problems: list[str] = []
    pairs = pair_files(predictions, find_folder(truths, MASK_FOLDERS) or truths, problems, "prediction")
    raise_together(problems)
    if not pairs:
        raise UserError(f"{truths} holds no masks. Check --truth.")

    def score(part: list[Pair]) -> Scores:
        scores = Scores(spec.classes)
        for pair in part:
            truth = read_mask(pair.mask, spec)
            prediction = read_fitting_mask(pair.image, spec, truth.shape, pair.mask)
            scores.update(torch.from_numpy(prediction), torch.from_numpy(truth))
        return scores

    tasks = list(batched(pairs, PAIRS_A_TASK))
    total, *rest = progress(thread_map(score, tasks), "Scoring", total=len(tasks))
    for scores in rest:
        for name, metric in total.items():
            metric.merge_state(scores[name])
    return total.summary()
