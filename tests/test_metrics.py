import json
import math

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.metrics import compute_hausdorff_distance
from scipy import ndimage
from sklearn import metrics as sklearn

from css_wsss.data.masks import write_mask
from css_wsss.data.spec import load_spec
from css_wsss.metrics import HD95, BoundaryIoU, LabelF1, Scores
from tests.helpers import fail, succeed

SIZES = st.tuples(st.integers(20, 90), st.integers(20, 90))


def blobs(rng, size, classes=3):
    fields = [cv2.resize(rng.normal(size=(4, 4)), size[::-1], interpolation=cv2.INTER_CUBIC) for _ in range(classes)]
    return np.argmax(fields, 0).astype(np.uint8)


def summary(*pairs, classes="abc"):
    scores = Scores(classes)
    for prediction, truth in pairs:
        scores.update(torch.as_tensor(prediction), torch.as_tensor(truth))
    return scores.summary()


@given(st.lists(SIZES, min_size=1, max_size=3), st.integers(0, 999))
def test_overlap_pools_the_split_as_scikit_learn_does(sizes, seed):
    rng = np.random.default_rng(seed)
    pairs = [(blobs(rng, size, 4), blobs(rng, size, 4)) for size in sizes]  # 3 is "no class" on both sides
    prediction, truth = (np.concatenate([pair[side].ravel() for pair in pairs]) for side in (0, 1))
    prediction, truth = prediction[truth < 3], truth[truth < 3]
    present = {"labels": sorted({*prediction, *truth} - {3})}
    scores = summary(*pairs)
    assert scores["miou"] == pytest.approx(sklearn.jaccard_score(truth, prediction, average="macro", **present))
    assert scores["fwiou"] == pytest.approx(sklearn.jaccard_score(truth, prediction, average="weighted", **present))
    assert scores["dice"] == pytest.approx(sklearn.f1_score(truth, prediction, average="macro", **present))
    assert scores["accuracy"] == pytest.approx(sklearn.accuracy_score(truth, prediction))


@pytest.mark.filterwarnings("ignore")
@given(SIZES, st.integers(0, 999))
def test_hd95_is_monais(size, seed):
    rng = np.random.default_rng(seed)
    prediction, truth = blobs(rng, size), blobs(rng, size, 4)
    expected = []
    for index in range(3):
        sides = [torch.from_numpy((mask == index) & (truth < 3))[None, None] for mask in (prediction, truth)]
        if all(side.any() for side in sides):
            expected.append(compute_hausdorff_distance(*sides, include_background=True, percentile=95).item())
        elif any(side.any() for side in sides):
            expected.append(math.hypot(*size))
    assert HD95(3)(torch.from_numpy(prediction), torch.from_numpy(truth)).item() == pytest.approx(
        np.mean(expected), 1e-4
    )


@given(SIZES, st.integers(0, 999))
def test_boundary_iou_is_chengs(size, seed):
    rng = np.random.default_rng(seed)
    prediction, truth = blobs(rng, size), blobs(rng, size, 4)
    expected = []
    for index in range(3):
        masks = [(mask == index) & (truth < 3) for mask in (prediction, truth)]
        a, b = (m & ~ndimage.binary_erosion(m, np.ones((3, 3)), round(0.02 * math.hypot(*size))) for m in masks)
        expected += [(a & b).sum() / (a | b).sum()] if (a | b).any() else []
    assert BoundaryIoU(3)(torch.from_numpy(prediction), torch.from_numpy(truth)).item() == pytest.approx(
        np.mean(expected)
    )


def test_by_hand_with_an_absent_class_and_ignored_pixels():
    scores = summary(([[0, 0, 1, 255, 2]], [[0, 1, 1, 1, 255]]))
    assert scores["iou"] == {"a": 0.5, "b": pytest.approx(1 / 3), "c": None}
    assert (scores["miou"], scores["accuracy"]) == (pytest.approx(5 / 12), 0.5)


def test_boundary_metrics_average_over_images_and_then_classes():
    zeros, ones = np.zeros((3, 4), np.uint8), np.ones((3, 4), np.uint8)
    scores = summary((zeros, zeros), (zeros, zeros), (zeros, ones))
    assert scores["hd95"] == pytest.approx((5 / 3 + 5) / 2)
    assert scores["biou"] == pytest.approx((2 / 3 + 0) / 2)


def test_nothing_to_score_is_null():
    scores = summary(([[0]], [[255]]))
    assert {*scores.pop("iou").values(), *scores.values()} == {None}


def test_label_f1_by_hand():
    metric = LabelF1(3)
    metric.update(torch.tensor([0] * 96 + [1] * 4), torch.tensor([1, 1, 0]))
    metric.update(torch.tensor([0] * 50 + [1] * 50), torch.tensor([0, 1, 0]))
    assert metric.compute().tolist() == pytest.approx([2 / 3, 2 / 3, math.nan], nan_ok=True)


def test_evaluate_scores_folders_and_refuses_gaps(tmp_path):
    spec, rng = load_spec("wsss4luad"), np.random.default_rng(0)
    pairs = [(blobs(rng, (20, 30)), blobs(rng, (20, 30))) for _ in range(61)]
    for number, masks in enumerate(pairs):
        for folder, mask in zip(("pred", "truth"), masks, strict=True):
            write_mask(tmp_path / folder / f"{number}.png", mask, spec)
    command = (
        "evaluate",
        "--pred",
        tmp_path / "pred",
        "--truth",
        tmp_path / "truth",
        "--dataset",
        "wsss4luad",
        "--json",
    )
    found, expected = json.loads(succeed(*command).out), summary(*pairs, classes=spec.classes)
    assert list(found) == ["miou", "iou", "dice", "fwiou", "accuracy", "biou", "hd95"]
    assert found.pop("iou") == expected.pop("iou")
    assert found == pytest.approx(expected)
    (tmp_path / "pred" / "7.png").unlink()
    assert "7.png has no prediction" in fail(*command)
