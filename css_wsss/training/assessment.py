"""Scoring a stage on whatever the data folder has: pixel masks, or else held-out labels."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from css_wsss.data.images import read_image
from css_wsss.data.masks import read_mask
from css_wsss.data.training_data import TrainingData
from css_wsss.inference.scoring import score_labels, score_pairs
from css_wsss.inference.segmenter import Segmenter
from css_wsss.progress import progress
from css_wsss.training.team import Team
from css_wsss.training.tracking import Example

EXAMPLES = 8

# With more processes than images, some have none; the sums are right all the same.
warnings.filterwarnings("ignore", "The ``compute`` method of metric")


class Assessor:
    """Each process scores every n-th image, without the padding that would count some twice."""

    def __init__(self, data: TrainingData, team: Team) -> None:
        self.data = data
        self.share = slice(team.rank, None, team.size)

    def validate(self, segmenter: Segmenter) -> dict[str, float | None]:
        """Quick scores during training."""
        if val := self.data.catalogue.val:
            scores = score_pairs(segmenter, val[self.share], boundaries=False).summary()
        else:
            scores = score_labels(segmenter, self.data.scored_patches[self.share])
        return {name: value for name, value in scores.items() if not isinstance(value, dict)}

    def final(self, segmenter: Segmenter) -> tuple[dict[str, Any], dict[str, list[list[int]]]]:
        """Scores and confusion matrices, by split."""
        scores, confusions = {}, {}
        if self.data.held_out:
            scores["val"] = score_labels(segmenter, self.data.scored_patches[self.share])
        for split, pairs in (("val", self.data.catalogue.val), ("test", self.data.catalogue.test)):
            if pairs:
                metrics = score_pairs(segmenter, progress(pairs[self.share], f"Scoring {split}", unit="image"))
                scores[split], confusions[split] = metrics.summary(), metrics.compute()["confusion"].tolist()
        return scores, confusions

    def examples(self, segmenter: Segmenter) -> Iterator[Example]:
        catalogue = self.data.catalogue
        for pair in catalogue.val[:EXAMPLES]:
            image = read_image(pair.image)
            masks = {"prediction": segmenter.predict(image), "truth": read_mask(pair.mask, catalogue.spec)}
            yield pair.image.name, image, masks
        for patch in self.data.held_out[:EXAMPLES]:
            image = read_image(patch.path)
            yield patch.path.name, image, {"prediction": segmenter.predict(image)}


def collapse_warnings(what: str, lost: Sequence[str], kept: Sequence[str]) -> list[str]:
    remedy = "Label more patches of the missing classes, best those that show one class alone, or train for longer."
    if lost and len(kept) == 1:
        return [f"{what} collapsed to one class, {kept[0]}. {remedy}"]
    return [f"{what} lost the class {', '.join(lost)}. {remedy}"] if lost else []


def lost_classes(val: dict[str, Any]) -> tuple[list[str], list[str]]:
    """The classes that validation shows are never found, and those that are."""
    scores = {name: score for name, score in (val.get("iou") or val["label_f1"]).items() if score is not None}
    lost = [name for name, score in scores.items() if score < 0.01]
    return lost, [name for name in scores if name not in lost]
