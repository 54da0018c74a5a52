"""Labelled patches set aside for choosing checkpoints, when there are no pixel masks."""

from collections import defaultdict
from collections.abc import Callable, Hashable

import numpy as np

from css_wsss.data.patches import Patch
from css_wsss.errors import UserError

WANTED_SHARE = 0.1
LARGEST_SHARE = 0.34
AREA_SIDE = 4  # in patches


def _area(patch: Patch) -> Hashable:
    if patch.place is None:
        return patch.name
    return patch.source, *(position // (AREA_SIDE * patch.width) for position in patch.place)


# From the split that leaks least to the one that always exists.
GROUPINGS: dict[str, Callable[[Patch], Hashable]] = {
    "source": lambda patch: patch.patient or patch.source or patch.name,
    "area": _area,
    "patch": lambda patch: patch.name,
}


def hold_out(patches: list[Patch]) -> tuple[list[Patch], list[Patch]]:
    """Training and held-out patches. The split depends on the data alone, so that seeds compare."""
    labels = np.array([patch.label for patch in patches])
    for key in GROUPINGS.values():
        groups = defaultdict(list)
        for index, patch in enumerate(patches):
            groups[key(patch)].append(index)
        if held := _choose(list(groups.values()), labels):
            return [p for i, p in enumerate(patches) if i not in held], [patches[i] for i in sorted(held)]
    raise UserError(
        f"{patches[0].path.parent} has too few patches to hold any out. Label more, or add a val folder with masks."
    )


def _choose(groups: list[list[int]], labels: np.ndarray) -> set[int]:
    """Whole groups, until they are enough and show every class, leaving half of each class to train on."""
    held: set[int] = set()
    totals = labels.sum(0)
    counts = np.zeros_like(totals)
    for index in np.random.default_rng(0).permutation(len(groups)):
        group = groups[index]
        after = counts + labels[group].sum(0)
        wanted = len(held) < WANTED_SHARE * len(labels) or after[counts == 0].any()
        if wanted and len(held) + len(group) <= LARGEST_SHARE * len(labels) and (2 * after <= totals).all():
            held.update(group)
            counts = after
    return held
