"""The base of every family's and back end's settings."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """Settings as a space file spells them. A validator that raises ValueError states a constraint."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
