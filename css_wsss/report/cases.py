"""Choosing and drawing the cases that the report shows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch

from css_wsss.data.images import read_image, white_background
from css_wsss.data.layout import Pair
from css_wsss.data.masks import read_mask
from css_wsss.data.patches import Patch
from css_wsss.data.spec import IGNORED
from css_wsss.inference.segmenter import Segmenter, top_class
from css_wsss.metrics import Overlap
from css_wsss.metrics.label_f1 import PRESENT_ABOVE, class_shares
from css_wsss.report import pictures

SHOWN = 2  # of each of best, typical and worst
LISTED = 12

Item = TypeVar("Item")


@dataclass(frozen=True)
class Case:
    name: str
    caption: str
    image: str
    layers: dict[str, str]


@dataclass(frozen=True)
class Reviewed:
    patch: Patch
    shares: list[float]
    contradiction: float  # the share of tissue that would have to change for the prediction to fit the label
    confidence: float


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` items, evenly spaced."""
    return [items[i] for i in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


def best_typical_worst(ranked: Sequence[Item]) -> list[tuple[str, Item]]:
    """From items ranked best first, each at most once."""
    count = max(1, min(SHOWN, len(ranked) // 3))
    starts = {"Typical": (len(ranked) - count) // 2, "Worst": len(ranked) - count, "Best": 0}
    titles = {start + offset: title for title, start in starts.items() for offset in range(count)}
    return [(titles[index], ranked[index]) for index in sorted(titles) if ranked]


class Cases:
    """`final` is the last stage that has finished, which may be `stage1` itself."""

    def __init__(self, stage1: Segmenter | None, final: Segmenter) -> None:
        self.stage1, self.final, self.spec = stage1, final, final.card.dataset

    def scored(self, pairs: Sequence[Pair]) -> list[Case]:
        ranked = []
        for pair, prediction in self.final.masks((pair, read_image(pair.image)) for pair in pairs):
            truth = torch.from_numpy(read_mask(pair.mask, self.spec))
            accuracy = Overlap(len(self.spec.classes))(prediction.cpu(), truth)["accuracy"]
            if not accuracy.isnan():
                ranked.append((float(accuracy), pair))
        ranked.sort(key=lambda item: -item[0])
        return [
            self._case(
                pair.image.name,
                f"{title}: {accuracy:.0%} of pixels right",
                read_image(pair.image),
                after={"Truth": read_mask(pair.mask, self.spec)},
            )
            for title, (accuracy, pair) in best_typical_worst(ranked)
        ]

    def review(self, patches: Sequence[Patch]) -> list[Reviewed]:
        """Each patch's prediction against its label, those that agree best first."""
        reviewed = []
        images = ((patch, read_image(patch.path)) for patch in patches)
        for (patch, image), logits in self.final.logits((item, item[1]) for item in images):
            mask = top_class(logits, image.shape[:2]).cpu()
            if self.spec.white_background:
                mask[torch.from_numpy(white_background(image))] = IGNORED
            shares, labelled = (
                class_shares(mask, len(patch.label)),
                torch.tensor(patch.label, dtype=torch.bool),
            )
            wrong = torch.where(labelled, (PRESENT_ABOVE - shares).clamp(min=0), shares).sum().clamp(max=1)
            reviewed.append(Reviewed(patch, shares.tolist(), float(wrong), float(logits.softmax(0).amax(0).mean())))
        return sorted(reviewed, key=lambda item: (item.contradiction, -item.confidence))

    def labelled(self, reviewed: Sequence[Reviewed], masks: dict[str, Callable[[Patch], np.ndarray]]) -> list[Case]:
        return [
            self._case(
                item.patch.name,
                f"{title}: {self.describe(item)}",
                read_image(item.patch.path),
                before={name: read(item.patch) for name, read in masks.items()},
            )
            for title, item in best_typical_worst(reviewed)
        ]

    def listed(self, reviewed: Sequence[Reviewed]) -> list[Case]:
        cases = []
        for item in reviewed[:LISTED]:
            image = read_image(item.patch.path)
            layers = {"Prediction": pictures.mask_layer(self.final.predict(image), self.spec)}
            cases.append(Case(item.patch.name, self.describe(item), pictures.photo(image), layers))
        return cases

    def describe(self, item: Reviewed) -> str:
        names = self.spec.classes
        label = ", ".join(name for name, present in zip(names, item.patch.label, strict=True) if present)
        found = ", ".join(
            f"{name} {share:.0%}" for name, share in zip(names, item.shares, strict=True) if share >= 0.005
        )
        return f"labelled {label}; predicted {found or 'no tissue'}; confidence {item.confidence:.0%}"

    def _case(
        self,
        name: str,
        caption: str,
        image: np.ndarray,
        before: dict[str, np.ndarray] | None = None,
        after: dict[str, np.ndarray] | None = None,
    ) -> Case:
        layers = {}
        if self.stage1:
            layers["Stage 1 CAMs"] = pictures.probability_layer(self.stage1.probabilities(image), self.spec)
        for title, mask in {
            **(before or {}),
            "Prediction": self.final.predict(image),
            **(after or {}),
        }.items():
            layers[title] = pictures.mask_layer(mask, self.spec)
        return Case(name, caption, pictures.photo(image), layers)
