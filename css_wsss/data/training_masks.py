"""The masks that stage 2 trains on, checked before it starts."""

from functools import cached_property, partial
from pathlib import Path

import numpy as np

from css_wsss.data.catalogue import Catalogue, MaskSurvey, survey_masks
from css_wsss.data.layout import by_name
from css_wsss.data.masks import read_mask
from css_wsss.data.patches import Patch
from css_wsss.data.scenes import CachedReader
from css_wsss.data.spec import fold
from css_wsss.errors import UserError, raise_together


class TrainingMasks:
    """A folder with a mask for every training patch, under the patch's name. Call it to read one."""

    def __init__(self, folder: Path, catalogue: Catalogue, remedy: str) -> None:
        problems: list[str] = []
        found = by_name(folder, problems)
        raise_together(problems)
        missing = [patch for patch in catalogue.train if fold(patch.name) not in found]
        if missing:
            raise UserError(
                f"{folder} lacks masks for {len(missing)} of {len(catalogue.train)} training patches, "
                f"such as {missing[0].name}.png. {remedy}"
            )
        self.files = {patch.name: found[fold(patch.name)] for patch in catalogue.train}
        self._catalogue = catalogue
        self._read = CachedReader(partial(read_mask, spec=catalogue.spec))

    @cached_property
    def survey(self) -> MaskSurvey:
        """Reads and checks every mask."""
        return survey_masks(self._catalogue.train, list(self.files.values()), self._catalogue.spec)

    def __call__(self, patch: Patch) -> np.ndarray:
        return self._read(self.files[patch.name])
