"""Building blocks of settings: immutable, validated fields with descriptions."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

import numpy as np
from immutabledict import immutabledict
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainSerializer, ValidationError

from feedgym.utils.errors import format_unknown_name, format_validation_error

_FROZEN = (
    AfterValidator(lambda pairs: immutabledict(pairs)),
    PlainSerializer(lambda pairs: dict(pairs)),
)
Weights = Annotated[Mapping[str, float], *_FROZEN]
PoolSizes = Annotated[Mapping[str, Annotated[int, Field(ge=0)]], *_FROZEN]


class Precondition(NamedTuple):
    """A condition on other settings, without which a setting has no effect."""

    description: str
    holds: Callable[[Any], Any]


def setting_field(
    default: Any, description: str, requires: str | Precondition | None = None, **bounds: Any
) -> Any:
    """Declare a setting. A str `requires` names a setting that must be true or nonzero."""
    field = Field(default, description=description, **bounds)
    if isinstance(requires, str):
        requires = Precondition(requires, operator.attrgetter(requires))
    if requires:
        field.metadata.append(requires)
    return field


probability_field = functools.partial(setting_field, ge=0, le=1)


class ValidatedModel(BaseModel):
    """An immutable model that raises a plain ValueError with the name of an invalid field."""

    model_config = ConfigDict(
        frozen=True, allow_inf_nan=False, validate_default=True, defer_build=True
    )

    def __init__(self, **values: Any) -> None:
        fields = type(self).model_fields
        for name, value in values.items():
            if name not in fields:
                raise ValueError(format_unknown_name("setting", name, fields))
            for element in value.values() if isinstance(value, Mapping) else [value]:
                if isinstance(element, bool | np.bool_) and "bool" not in str(
                    fields[name].annotation
                ):
                    raise ValueError(f"{name}: should not be {element}")
                if isinstance(element, int) and abs(element) >= 2**63:  # kernels use int64
                    raise ValueError(f"{name}: is too large for int64")
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise ValueError(format_validation_error(error)) from None
