"""One run's report.html."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from css_wsss.data.patches import Patch
from css_wsss.data.training_data import TrainingData
from css_wsss.data.training_masks import TrainingMasks
from css_wsss.errors import UserError
from css_wsss.files import write_csv
from css_wsss.inference.devices import pick_device
from css_wsss.inference.saved_model import load_model
from css_wsss.inference.segmenter import Segmenter
from css_wsss.losses import UGMLoss
from css_wsss.report import figures, internals, pictures
from css_wsss.report.cases import Cases, Reviewed, spread
from css_wsss.report.html import METRIC_NAMES, render
from css_wsss.run_folder import STAGES, STEPS, RunFolder, Step
from css_wsss.settings import Settings

RANKED_IMAGES = 60
REVIEWED_PATCHES = {"cpu": 150, "cuda": 5000}
PLOTTED_WINDOWS = 48


def write_report(run: RunFolder, data: TrainingData, review: int | None = None) -> None:
    """Write report.html, and review.csv with the `review` training patches that were compared with their labels."""
    settings = run.settings()
    records = {stage: record for stage in STAGES if "scores" in (record := run.record(stage))}
    if not records:
        raise UserError(f"{run.path} has no finished stage to report on. Finish one with `css-wsss run`.")
    device = pick_device("cpu" if settings.trainer.accelerator == "cpu" else "auto")
    models = {stage: load_model(run.model(stage), str(device)) for stage in records}
    last = list(records)[-1]
    cases, catalogue = Cases(models.get("stage1"), models[last]), data.catalogue

    reviewed = cases.review(spread(catalogue.train, review or REVIEWED_PATCHES[device.type]))
    write_csv(run.path / "review.csv", (_review_row(item, settings) for item in reversed(reviewed)))
    masks = _training_masks(run, settings, data)
    render(
        "run.html",
        run.report,
        title=run.path.resolve().name,
        settings=settings,
        colours={
            name: f"#{bytes(colour).hex()}"
            for name, colour in zip(settings.dataset.classes, settings.dataset.palette, strict=True)
        },
        data=data,
        card=models[last].card,
        records=records,
        last=last,
        warnings=[warning for step in STEPS for warning in run.record(step).get("warnings", [])],
        columns=[
            m for m in METRIC_NAMES if any(m in scores for r in records.values() for scores in r["scores"].values())
        ],
        curves=pictures.drawing(figures.training_curves({f"Stage {stage[-1]}": run.log(stage) for stage in records})),
        # Val before test: looking at test cases and then changing settings would tune on them.
        scored_split="val" if catalogue.val else "test",
        scored=cases.scored(spread(catalogue.val or catalogue.test, RANKED_IMAGES)),
        labelled=cases.labelled(reviewed, masks),
        reviewed=len(reviewed),
        contradicted=cases.listed([item for item in reversed(reviewed) if item.contradiction > 0.01]),
        uncertain=cases.listed(sorted(reviewed, key=lambda item: item.confidence)),
        views=_internals(models, settings, data, reviewed, masks),
        config=run.config.read_text(encoding="utf-8"),
    )


def _review_row(item: Reviewed, settings: Settings) -> dict[str, Any]:
    row: dict[str, Any] = {"file": item.patch.name + item.patch.path.suffix}
    row |= {"contradiction": round(item.contradiction, 4), "confidence": round(item.confidence, 4)}
    for name, present, share in zip(settings.dataset.classes, item.patch.label, item.shares, strict=True):
        row |= {f"labelled {name}": present, f"predicted {name}": round(share, 4)}
    return row


def _training_masks(run: RunFolder, settings: Settings, data: TrainingData) -> dict[str, Callable[[Patch], np.ndarray]]:
    if settings.masks:
        return {"Given mask": TrainingMasks(Path(settings.masks), data.catalogue, "Put them back for the report.")}
    if run.record("pseudo-masks").get("done"):
        return {"Pseudo-mask": TrainingMasks(run.pseudo_masks, data.catalogue, "Export them again for the report.")}
    return {}


def _internals(
    models: dict[Step, Segmenter],
    settings: Settings,
    data: TrainingData,
    reviewed: list[Reviewed],
    masks: dict[str, Callable[[Patch], np.ndarray]],
) -> dict[str, str]:
    windows = spread(list(data.sample()), PLOTTED_WINDOWS)
    window = internals.most_varied(next(iter(models.values())), spread(windows, 8))
    views: dict[str, Figure | None] = {}
    if stage1 := models.get("stage1"):
        views |= {"ccp": internals.ccp_view(stage1, window), "c2rm": internals.c2rm_view(stage1, windows)}
    if stage2 := models.get("stage2"):
        views["gate"] = internals.gate_view(stage2, window)
        if masks and settings.stage2.loss == "ugm":
            patch = min(reviewed, key=lambda item: max(item.shares) + item.contradiction).patch
            loss = UGMLoss(settings.stage2.margin, settings.stage2.steepness)
            views["ugm"] = internals.ugm_view(stage2, data.read(patch.path), next(iter(masks.values()))(patch), loss)
    return {name: pictures.drawing(figure) for name, figure in views.items() if figure}
