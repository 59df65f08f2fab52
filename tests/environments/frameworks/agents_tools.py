from agents import (
    Agent,
    RunContextWrapper,
    ToolGuardrailFunctionOutput,
    function_tool,
    tool_input_guardrail,
)
from shop import Order, Refund, Shop

context = Shop()


@function_tool
async def find_order(wrapper: RunContextWrapper[Shop], name: str) -> Order:
    """Find a customer's order."""
    return wrapper.context.find(name)


@tool_input_guardrail
def _no_tips(data):
    if '"tip"' in data.context.tool_arguments:
        return ToolGuardrailFunctionOutput.reject_content("We pay no tips.")
    return ToolGuardrailFunctionOutput.allow()


@function_tool(name_override="refund", tool_input_guardrails=[_no_tips])
def pay_back(wrapper: RunContextWrapper[Shop], request: Refund, reason: str) -> dict:
    """Pay back an amount in cents."""
    return wrapper.context.refund(request)


@function_tool(name_override="close_ticket")
def _close_ticket(refund_id: str) -> None:
    """Close the ticket."""
    context.close(refund_id)


_clerk = Agent(name="Clerk", instructions="Be brief.", tools=[find_order, pay_back, _close_ticket])
agent = Agent(name="Reception", instructions="Be brief.", handoffs=[_clerk])


def judge():
    return context.verdict()
