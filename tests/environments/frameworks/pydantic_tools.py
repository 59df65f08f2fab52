from pydantic import BaseModel
from pydantic_ai import Agent, FunctionToolset, ModelRetry, RunContext, Tool
from shop import Order, Refund, Shop

deps = Shop()


class Answer(BaseModel):
    text: str


def _close(refund_id: str) -> None:
    """Close the ticket."""
    deps.close(refund_id)


def _no_tips(run, request, reason):
    if reason == "tip":
        raise ModelRetry("We pay no tips.")


_tickets = FunctionToolset([Tool(_close, name="ticket")]).prefixed("close")
agent = Agent(
    deps_type=Shop,
    instructions="Be brief.",
    output_type=Answer,
    toolsets=[_tickets.filtered(lambda run, _: bool(run.deps.refunds))],
)


@agent.tool
async def find_order(run: RunContext[Shop], name: str) -> Order:
    """Find a customer's order."""
    try:
        return run.deps.find(name)
    except LookupError as error:
        raise ModelRetry(str(error)) from error


@agent.tool(name="refund", args_validator=_no_tips)
def pay_back(run: RunContext[Shop], request: Refund, reason: str) -> dict:
    """Pay back an amount in cents."""
    assert run.tool_name == "refund"
    return run.deps.refund(request)


def judge():
    return deps.verdict()
