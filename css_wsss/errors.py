"""The one exception that the command line prints without a traceback."""

from collections.abc import Sequence

PROBLEMS_SHOWN = 20


class UserError(Exception):
    """A mistake that the user can mend. The message names the file, the cause and the remedy."""


def raise_together(problems: Sequence[str], remainder: str = "", limit: int | None = PROBLEMS_SHOWN) -> None:
    """Raise one error for all the problems, if there are any."""
    if len(problems) == 1:
        raise UserError(problems[0])
    if problems:
        lines = [f"{len(problems)} problems:", *(f"- {p}" for p in problems[:limit])]
        if limit and len(problems) > limit:
            lines.append(f"... and {len(problems) - limit} more. {remainder}")
        raise UserError("\n".join(lines))


def check_format(found: object, known: int, source: object) -> None:
    """Refuse a file that a later release wrote."""
    if not isinstance(found, int):
        raise UserError(f"{source} has no format version, so css-wsss did not write it. Check the path.")
    if found > known:
        raise UserError(f"{source} has format {found}; this css-wsss reads up to format {known}. Upgrade it.")
