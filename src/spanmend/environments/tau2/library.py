"""The one place that imports tau2, quietly and without touching the network."""

import os

from loguru import logger

# Otherwise importing litellm fetches a price list, and tau2 loads any .env file that it finds.
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["PYTHON_DOTENV_DISABLED"] = "1"
logger.disable("tau2")

from tau2.agent.llm_agent import LLMAgent, LLMSoloAgent  # noqa: E402
from tau2.data_model.message import (  # noqa: E402
    AssistantMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from tau2.data_model.tasks import Task  # noqa: E402
from tau2.evaluator.evaluator_action import ActionEvaluator  # noqa: E402
from tau2.evaluator.evaluator_communicate import CommunicateEvaluator  # noqa: E402
from tau2.evaluator.evaluator_env import EnvironmentEvaluator  # noqa: E402
from tau2.orchestrator.orchestrator import DEFAULT_FIRST_AGENT_MESSAGE  # noqa: E402
from tau2.registry import registry  # noqa: E402
from tau2.user.user_simulator import STOP, UserSimulator  # noqa: E402
from tau2.utils import get_dict_hash  # noqa: E402

__all__ = [
    "DEFAULT_FIRST_AGENT_MESSAGE",
    "STOP",
    "ActionEvaluator",
    "AssistantMessage",
    "CommunicateEvaluator",
    "EnvironmentEvaluator",
    "LLMAgent",
    "LLMSoloAgent",
    "Task",
    "ToolCall",
    "ToolMessage",
    "UserMessage",
    "UserSimulator",
    "get_dict_hash",
    "registry",
]
