"""The groups of settings for asking a model, and for what a run may spend."""

from pydantic import Field, field_validator

from spanmend.models.endpoint import check_base_url
from spanmend.settings.base import SettingsGroup


class ModelSettings(SettingsGroup):
    panel = "Model"

    model: str = Field("", description="The model's name at the endpoint.")
    base_url: str = Field("", description="An OpenAI-compatible endpoint. Default: OpenAI's.")
    api_key_env: str = Field(
        "",
        pattern=r"^([A-Za-z_]\w*)?$",
        description="The name of the variable that holds the key. Default: OPENAI_API_KEY, "
        "but only for OpenAI's own address and OPENAI_BASE_URL.",
    )
    model_block: str = Field("", description="The name of a saved Model Endpoint block.")
    prompts: str = Field("", description="A folder with your own prompt templates.")
    temperature: float | None = Field(
        None, ge=0, description="For sampling. Default: the endpoint's."
    )
    seed: int | None = Field(None, description="Seeds the model, and a sample of cases.")
    max_reply_tokens: int = Field(0, ge=0, description="The longest reply. Default: the model's.")
    input_price: float = Field(
        0, ge=0, description="Dollars a million prompt tokens, if not the list's."
    )
    output_price: float = Field(
        0, ge=0, description="Dollars a million reply tokens, if not the list's."
    )
    max_concurrent_requests: int = Field(4, ge=1, description="Requests at once, over all jobs.")
    request_timeout: float = Field(600, gt=0, le=86400, description="Seconds for one request.")
    request_retries: int = Field(7, ge=0, description="Retries after a 429, a 5xx or a timeout.")
    questions: str = Field("", description="A file of your own questions about each case.")
    state_from: str = Field("", description="A run whose decisions are reused, not asked again.")

    @field_validator("base_url")
    @classmethod
    def _is_a_plain_address(cls, value: str) -> str:
        return check_base_url(value)

    @property
    def has_model(self) -> bool:
        return bool(self.model or self.model_block)


class CaseCaps(SettingsGroup):
    panel = "Caps (0 is none)"

    max_requests: int = Field(0, ge=0, description="A cap on each case's answered requests.")
    max_tokens: int = Field(0, ge=0, description="A cap on each case's tokens.")
    max_cost: float = Field(0, ge=0, description="A cap on each case's cost, in dollars.")
    max_seconds: float = Field(0, ge=0, description="A cap on each case's time.")


class RunCaps(SettingsGroup):
    panel = CaseCaps.panel

    max_run_tokens: int = Field(0, ge=0, description="A cap on the run's tokens.")
    max_run_cost: float = Field(0, ge=0, description="A cap on the run's cost, in dollars.")
    max_run_seconds: float = Field(0, ge=0, description="A cap on the run's time.")


class AttemptCaps(RunCaps):
    """Only the flows that make attempts have these."""

    max_attempts: int = Field(0, ge=0, description="A cap on each case's attempts.")
    max_run_attempts: int = Field(0, ge=0, description="A cap on the run's attempts.")


class ExplanationCaps(RunCaps):
    max_checks: int = Field(
        100, ge=0, description="A cap on the states that are judged for each case's explanation."
    )
