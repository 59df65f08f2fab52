"""The Model Endpoint block."""

from pydantic import Field, SecretStr, field_validator

from spanmend.blocks.typed import TypedBlock
from spanmend.models.endpoint import check_base_url


class ModelEndpoint(TypedBlock):
    """An OpenAI-compatible endpoint. Only the worker that sends a request reads the key."""

    _block_type_name = "spanmend Model Endpoint"
    _block_type_slug = "spanmend-model-endpoint"

    model: str = Field(min_length=1, description="The model's name at the endpoint.")
    base_url: str = Field(
        "", description="Such as http://127.0.0.1:8080/v1. Empty for OpenAI's own."
    )
    api_key: SecretStr = Field(SecretStr(""), description="Empty to take it from a variable.")

    @field_validator("base_url")
    @classmethod
    def _is_a_plain_address(cls, value: str) -> str:
        return check_base_url(value)
