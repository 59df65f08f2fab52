"""The Model Endpoint block."""

from prefect.blocks.core import Block
from pydantic import ConfigDict, Field, SecretStr, field_validator

from spanmend.models.endpoint import check_base_url


class ModelEndpoint(Block):
    """An OpenAI-compatible endpoint. Only the worker that sends a request reads the key."""

    _block_type_name = "spanmend Model Endpoint"
    _block_type_slug = "spanmend-model-endpoint"
    model_config = ConfigDict(hide_input_in_errors=True)  # a refused address may hold a key

    model: str = Field(min_length=1, description="The model's name at the endpoint.")
    base_url: str = Field("", description="Empty for OpenAI's own.")
    api_key: SecretStr = Field(SecretStr(""), description="Empty to take it from a variable.")

    @field_validator("base_url")
    @classmethod
    def _is_a_plain_address(cls, value: str) -> str:
        return check_base_url(value)
