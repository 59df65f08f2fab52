"""Run one framework's agent with a scripted model, once wrongly and once rightly.

The logs in logs/FORMAT/ are written by the framework itself, or by its instrumentation.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from opentelemetry import trace
from opentelemetry.exporter.otlp.json.file.trace_exporter import FileSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

TASK = "I am Zoë. Refund my order, and close the ticket."
RUNS = {"wrong": 49, "right": 4900}


def script(shop, cents, *first):
    """Give each call as its id, its tool and its arguments."""

    def calls():
        yield from first
        yield "find_order", {"name": "Zoe"}
        yield "find_order", {"name": "Zoë"}
        yield "refund", {"request": {"order_id": 101, "cents": cents}, "reason": "broken"}
        yield "refund", {"request": {"order_id": 101, "cents": 1}, "reason": "tip"}
        yield "close_ticket", {"refund_id": next(iter(shop.refunds))}

    shop.__init__()
    return ((f"call_{cents}_{number}", *call) for number, call in enumerate(calls()))


def log(format, name):
    Path("logs", format).mkdir(parents=True, exist_ok=True)
    return Path("logs", format, name)


async def agents():
    import httpx2
    from agents import OpenAIResponsesModel, RunConfig, Runner
    from agents_tools import agent, context
    from openai import AsyncOpenAI
    from opentelemetry.instrumentation.genai.openai import OpenAIInstrumentor
    from opentelemetry.instrumentation.genai.openai_agents import OpenAIAgentsInstrumentor

    def reply(request):
        if call := next(calls, None):
            item = {"type": "function_call", "call_id": call[0], "name": call[1]}
            item["arguments"] = json.dumps(call[2])
        else:
            item = {"type": "message", "id": "last", "role": "assistant", "status": "completed"}
            item["content"] = [{"type": "output_text", "text": "Done.", "annotations": []}]
        response = {"id": "r", "model": "scripted", "status": "completed", "output": [item]}
        return httpx2.Response(200, json=response)

    OpenAIAgentsInstrumentor().instrument(disable_openai_trace_export=True)
    OpenAIInstrumentor().instrument()
    http = httpx2.AsyncClient(transport=httpx2.MockTransport(reply))
    client = AsyncOpenAI(api_key="none", base_url="http://127.0.0.1", http_client=http)
    config = RunConfig(model=OpenAIResponsesModel("scripted", client))
    for name, cents in RUNS.items():
        calls = script(context, cents, ("transfer_to_clerk", {}))
        result = await Runner.run(agent, TASK, context=context, run_config=config)
        log("items", f"{name}.json").write_text(json.dumps(result.to_input_list()))


async def pydantic():
    from pydantic_ai import Agent, ModelResponse, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_tools import agent, deps

    def reply(messages, about):
        id, name, arguments = next(calls, ("last", "final_result", {"text": "Done."}))
        return ModelResponse([ToolCallPart(name, arguments, id)])

    Agent.instrument_all()
    for cents in RUNS.values():
        calls = script(deps, cents)
        await agent.run(TASK, deps=deps, model=FunctionModel(reply))


async def langchain():
    from langchain.agents import create_agent
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage, convert_to_openai_messages
    from langchain_tools import context, tools
    from opentelemetry.instrumentation.genai.langchain import LangChainInstrumentor

    class Scripted(GenericFakeChatModel):
        def bind_tools(self, tools, **settings):
            return self

    def replies(cents):
        for id, name, arguments in script(context, cents):
            yield AIMessage("", tool_calls=[{"id": id, "name": name, "args": arguments}])
        yield AIMessage("Done.")

    LangChainInstrumentor().instrument()
    for name, cents in RUNS.items():
        agent = create_agent(Scripted(messages=replies(cents)), tools, system_prompt="Be brief.")
        state = await agent.ainvoke({"messages": [("user", TASK)]}, context=context)
        messages = convert_to_openai_messages(state["messages"])
        log("chat", f"{name}.json").write_text(json.dumps(messages))


if __name__ == "__main__":
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(FileSpanExporter(log("spans", "all.jsonl"))))
    trace.set_tracer_provider(provider)
    asyncio.run(globals()[sys.argv[1]]())
