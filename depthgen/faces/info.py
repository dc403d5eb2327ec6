"""What a manifest says of its face model."""

from pydantic import BaseModel, ConfigDict, Field


class ModelInfo(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    licence: str
    credit: str
    redistributable: bool = Field(description="Whether the licence lets rendered data be shared")
