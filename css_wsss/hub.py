"""Files from the Hugging Face Hub. A cached file is used without opening a connection."""

from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download

from css_wsss.errors import UserError

HUB_PREFIX = "hf-hub:"


def hub_file(repository: str, names: list[str], remedy: str) -> Path:
    """The first of `names` that the cache, or else the Hub, has in `OWNER/NAME[@REVISION]`."""
    name_only, _, revision = repository.partition("@")
    for name in names:
        with suppress(OSError, ValueError):
            return Path(hf_hub_download(name_only, name, revision=revision or None, local_files_only=True))
    causes = []
    for name in names:
        try:
            return Path(hf_hub_download(name_only, name, revision=revision or None))
        except Exception as error:  # the client raises errors of several unrelated families
            causes.append(type(error).__name__)
    raise UserError(f"{repository} is not cached and could not be downloaded ({causes[0]}). {remedy}")
