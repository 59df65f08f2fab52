"""The state that each framework's tools work on."""

import uuid

from pydantic import BaseModel


class Order(BaseModel):
    id: int
    cents: int
    gift: bool = False


class Refund(BaseModel):
    order_id: int
    cents: int


class Shop:
    def __init__(self):
        self.refunds, self.closed = {}, False

    def find(self, name):
        if name != "Zoë":
            raise LookupError(f"nobody is called {name}")
        return Order(id=101, cents=4900)

    def refund(self, request):
        self.refunds[id := str(uuid.uuid4())] = request.cents
        return {"refund_id": id, "paid": True}

    def close(self, refund_id):
        self.closed = refund_id in self.refunds

    def verdict(self):
        paid = [*self.refunds.values()]
        return paid == [4900] and self.closed, f"paid {paid}"
