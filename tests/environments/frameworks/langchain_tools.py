from typing import Annotated

from langchain.tools import BaseTool, InjectedToolCallId, ToolException, ToolRuntime, tool
from shop import Order, Refund, Shop

context = Shop()


@tool
async def find_order(name: str, runtime: ToolRuntime[Shop]) -> Order:
    """Find a customer's order."""
    try:
        return runtime.context.find(name)
    except LookupError as error:
        raise ToolException(str(error)) from error


@tool("refund")
def pay_back(request: Refund, reason: str, call: Annotated[str, InjectedToolCallId]) -> dict:
    """Pay back an amount in cents."""
    return "We pay no tips." if reason == "tip" else context.refund(request)


class CloseTicket(BaseTool):
    name: str = "close_ticket"
    description: str = "Close the ticket."

    def _run(self, refund_id: str) -> None:
        raise NotImplementedError

    async def _arun(self, refund_id: str) -> None:
        context.close(refund_id)


find_order.handle_tool_error = True
tools = [find_order, pay_back, CloseTicket()]


def judge():
    return context.verdict()
