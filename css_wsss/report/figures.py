"""Matplotlib figures, for the report and for notebooks."""

import csv
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from css_wsss.data.spec import DatasetSpec

# Class names are the user's text, never mathematics.
STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}

Arguments = ParamSpec("Arguments")


def _styled(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    @functools.wraps(draw)
    def styled(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Figure:
        with matplotlib.rc_context(STYLE):
            return draw(*args, **kwargs)

    return styled


@_styled
def training_curves(logs: Mapping[str, Path]) -> Figure:
    """Losses and the checkpoint-choosing score, from each stage's log.csv."""
    figure = Figure((5.6 * len(logs), 2.5), layout="constrained")
    for (stage, path), (left, right) in zip(
        logs.items(), figure.subplots(1, 2 * len(logs)).reshape(-1, 2), strict=True
    ):
        rows = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
        losses = [name for name in rows[0] if name.startswith("train/")]
        score = next(name for name in rows[0] if name.startswith("val/"))
        for axes, names, style in ((left, losses, "-"), (right, [score], "o-")):
            for name in names:
                points = np.array([(row["step"], row[name]) for row in rows if row[name]], float).reshape(-1, 2)
                axes.plot(*points.T, style, label=name.partition("/")[2].replace("_", " "))
            axes.set(xlabel="step", xlim=0)
        left.set(title=f"{stage}: training loss", ylim=0)
        left.legend(frameon=False)
        right.set(title=f"{stage}: val {'mIoU' if score == 'val/miou' else 'mean label F1'}")
    return figure


@_styled
def panels(pictures: Mapping[str, np.ndarray], limits: tuple[float, float] | None = None) -> Figure:
    """A row of RGB images and heat maps. The maps share `limits`, or each has its own range."""
    figure = Figure((2.7 * len(pictures), 2.6), layout="constrained")
    low, high = limits or (None, None)
    for axes, (title, picture) in zip(
        figure.subplots(1, len(pictures), squeeze=False)[0], pictures.items(), strict=True
    ):
        shown = axes.imshow(picture, cmap="magma", vmin=low, vmax=high, interpolation="bilinear")
        axes.set_title(title)
        axes.set_axis_off()
        if picture.ndim == 2:
            figure.colorbar(shown, ax=axes, shrink=0.75)
    return figure


@_styled
def factor_view(
    adjacency: np.ndarray, factors: Mapping[str, np.ndarray], classes: Sequence[int], spec: DatasetSpec
) -> Figure:
    """C²RM's factor graph, and each (N, d) set of vectors on its first two principal components."""
    figure = Figure((3.2 * (1 + len(factors)), 2.9), layout="constrained")
    graph, *plots = figure.subplots(1, 1 + len(factors))
    figure.colorbar(graph.imshow(np.ma.masked_equal(adjacency, 0), cmap="Blues"), ax=graph, shrink=0.75)
    graph.set(title="Factor graph", xlabel="from factor", ylabel="to factor")
    for axes, (title, vectors) in zip(plots, factors.items(), strict=True):
        left, strengths, _ = np.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
        colours = np.array(spec.palette)[list(classes)] / 255
        axes.scatter(*(left[:, :2] * strengths[:2]).T, s=22, c=colours, edgecolors="0.3", linewidths=0.4)
        axes.set(title=title, xticks=[], yticks=[])
    return figure
