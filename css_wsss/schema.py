"""The base of everything that users type as YAML: unknown keys are errors, with a suggestion."""

from difflib import get_close_matches
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from css_wsss.errors import UserError


class Schema(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, value: Any) -> Any:
        known = list(cls.model_fields)
        for key in value if isinstance(value, dict) else ():
            if key not in known:
                close = get_close_matches(str(key).lower(), known, n=1)
                hint = f"Did you mean '{close[0]}'?" if close else f"Known keys: {', '.join(known)}."
                raise ValueError(f"unknown key '{key}'. {hint}")
        return value

    @classmethod
    def parse(cls, value: Any, source: object) -> Self:
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            faults = [
                ": ".join(filter(None, [".".join(map(str, e["loc"])), e["msg"].removeprefix("Value error, ")]))
                for e in error.errors()
            ]
            raise UserError(f"{source}: {'; '.join(faults)}") from error
