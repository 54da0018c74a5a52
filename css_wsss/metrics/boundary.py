"""Boundary IoU and HD95. Both average over images for each class, then over classes."""

import math
from abc import abstractmethod

import cv2
import numpy as np
import torch
from torch import Tensor
from torchmetrics import Metric

BAND_SHARE = 0.02  # of the image's diagonal
CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def _rim(labels: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """The labels where `kernel` reaches another label or leaves the image, and 255 elsewhere: all classes at once."""
    lowest = cv2.erode(labels, kernel)
    highest = cv2.dilate(labels, kernel, borderType=cv2.BORDER_CONSTANT, borderValue=(255,))
    return labels | cv2.compare(lowest, highest, cv2.CMP_EQ)


class _PerImage(Metric):
    full_state_update = False
    total: Tensor
    images: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.add_state("total", torch.zeros(classes, dtype=torch.float64), "sum")
        self.add_state("images", torch.zeros(classes, dtype=torch.long), "sum")

    @abstractmethod
    def measure(self, prediction: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """One value a class; NaN for a class on neither side."""

    def update(self, prediction: Tensor, truth: Tensor) -> None:
        predictions, truths = (
            masks.clamp(max=self.classes).byte().reshape(-1, *masks.shape[-2:]).contiguous().cpu().numpy()
            for masks in (prediction, truth)
        )
        for predicted, true in zip(predictions, truths, strict=True):
            ignored = (true == self.classes) * np.uint8(self.classes)
            values = self.measure(np.maximum(predicted, ignored), true)
            defined = ~np.isnan(values)
            self.total += torch.from_numpy(np.where(defined, values, 0)).to(self.device)
            self.images += torch.from_numpy(defined).to(self.device)

    def compute(self) -> Tensor:
        return (self.total / self.images).nanmean()


class BoundaryIoU(_PerImage):
    """The IoU of the bands just inside both contours (Cheng et al. 2021)."""

    def measure(self, prediction: np.ndarray, truth: np.ndarray) -> np.ndarray:
        width = max(1, round(BAND_SHARE * math.hypot(*truth.shape)))
        bands = [_rim(labels, np.ones((2 * width + 1,) * 2, np.uint8)) for labels in (prediction, truth)]
        values = np.full(self.classes, np.nan)
        for index in range(self.classes):
            predicted, true = (band == index for band in bands)
            if union := np.count_nonzero(predicted | true):
                values[index] = np.count_nonzero(predicted & true) / union
        return values


class HD95(_PerImage):
    """The larger of the two directed 95th-percentile distances between contours, in pixels.

    A class on one side only scores the image's diagonal, so that missing it cannot help.
    """

    def measure(self, prediction: np.ndarray, truth: np.ndarray) -> np.ndarray:
        contours = _rim(prediction, CROSS), _rim(truth, CROSS)
        values = np.full(self.classes, np.nan)
        for index in range(self.classes):
            predicted, true = (contour == index for contour in contours)
            if predicted.any() and true.any():
                values[index] = max(_directed(predicted, true), _directed(true, predicted))
            elif predicted.any() or true.any():
                values[index] = math.hypot(*truth.shape)
        return values


def _directed(start: np.ndarray, goal: np.ndarray) -> float:
    distances = np.sort(cv2.distanceTransform((~goal).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[start])
    rank = 0.95 * (len(distances) - 1)
    # Squared distances are whole numbers. Rounding them removes noise in OpenCV's last bit.
    below, above = np.sqrt((distances[[math.floor(rank), math.ceil(rank)]].astype(float) ** 2).round())
    return float(below + (above - below) * (rank % 1))
