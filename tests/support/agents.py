"""A small trading desk for the agent's tests, whose tools note what they do."""

from evh.agent import Agent, ToolError, tool
from evh.testing import ManualClock, ScriptedModel, call, say

PERMIT = "permit(principal, action, resource);"
CAP = PERMIT + '@id("cap") forbid(principal, action, resource) when { context.totals.spent.day > 100000 };'
ASK = PERMIT + '@id("big") @ask permit(principal, action == Action::"order", resource) when {context.args.cents > 999};'
DONE = say("Done.")


def buy(cents=500, symbol="ACME"):
    return call("order", symbol=symbol, cents=cents)


def codes(run):
    return [each.code or each.status for each in run.calls]


class Desk:
    def __init__(self, store=":memory:"):
        self.store, self.clock = store, ManualClock()
        self.orders, self.reads, self.keys = [], [], []

        @tool(capability="orders:write", effect="write", trusted=True, totals={"spent": "cents"})
        def order(symbol: str, cents: int, idempotency_key: str) -> str:
            """Place an order."""
            self.keys.append(idempotency_key)
            if symbol == "CLOSED":
                raise ToolError("The market is closed.")
            self.orders.append((symbol, cents))
            if symbol == "LOST":
                raise ConnectionError("no reply")
            return "placed"

        @tool(capability="news:read", effect="read")
        def news(topic: str) -> str:
            """Read the news."""
            self.reads.append(topic)
            if topic == "broken":
                raise ValueError("the feed is down")
            return f"News of {topic}."

        self.order, self.news = order, news

    def agent(self, *script, **settings):
        usual = {"model": ScriptedModel(script), "tools": [self.order, self.news], "policy": PERMIT}
        made = Agent("trader", **{**usual, "store": self.store, "clock": self.clock, **settings})
        self.store = made.store
        return made

    def run(self, *script, **options):
        return self.agent(*script, DONE).run_sync("Trade.", tenant="acme", **options)

    @property
    def place(self):
        """The keywords by which library functions find this desk's runs."""
        return {"store": self.store, "tenant": "acme"}
