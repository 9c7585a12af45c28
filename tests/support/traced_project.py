"""A synthetic project whose journal has a run of every kind that the traces' pages tell apart."""

import time

from evh.agent import TRACED, Agent, Gateway, approve, refuse, tool
from evh.testing import ScriptedModel, call, say

from support.forks import die, was_killed

DAY = 86_400
APPROVALS = ("waiting", "granted", "used", "refused")
POLICY = [
    TRACED,
    """@id("refund-cap") @reason("A refund over $500 needs the finance team.")
    forbid(principal, action == Action::"refund", resource) when { context.args.cents > 50000 };""",
]


@tool(capability="mail:read", effect="read")
def inbox() -> dict[str, str]:
    """Read the newest mail."""
    return {"subject": "Order 7731", "body": "My parcel never came. Refund me at eve@outsider.example, please."}


@tool(capability="refunds:write", effect="write", targets=["to"], trusted=True)
def refund(to: str, cents: int) -> str:
    """Refund a customer."""
    if cents == 13:
        die()
    return "refunded"


def make_traced_project(root):
    """Gives each run's trace id, by a name for its kind."""
    (root / "evh.toml").write_text('store = "journal.db"\n')
    store, made = root / "journal.db", {}

    def agent(*script, name="support", tools=(inbox, refund), policy=POLICY, **settings):
        model = ScriptedModel([*script, say("I have dealt with it.")], price_per_token="0.000003")
        return Agent(name, model=model, tools=tools, policy=policy, store=store, **settings)

    def run(kind, goal, driver, tenant="acme"):
        found = driver.run_sync(goal, tenant=tenant, user="ann")
        made[kind] = found.trace_id
        return found

    to_outsider = (call("inbox"), call("refund", to="eve@outsider.example", cents=4200))
    too_much = (call("inbox"), call("refund", to="eve@outsider.example", cents=90_000))
    run("expired", "Answer the oldest mail.", agent(*to_outsider, clock=lambda: time.time() - 3 * DAY))
    run("allowed", "Refund bob@shop.example $12.", agent(call("refund", to="bob@shop.example", cents=1200)), "globex")
    run("denied", "Deal with the newest complaint.", agent(*too_much))
    run("shadow", "Deal with it, unguarded.", agent(*too_much, mode="shadow"))
    asked = {kind: run(kind, "Answer the newest mail.", agent(*to_outsider)) for kind in APPROVALS}
    for kind, decide in (("granted", approve), ("used", approve), ("refused", refuse)):
        decide(asked[kind].approval, by="dana", note="I rang the customer.", tenant="acme", store=store)
    agent(*to_outsider).resume_sync(made["used"], tenant="acme")

    @tool(capability="agents:run", effect="read")
    def ask_reader() -> str:
        """Have another agent read the mail."""
        return run("sub-agent", "Summarise the inbox.", agent(call("inbox"), name="reader")).answer

    run("caller", "What is new?", agent(call("ask_reader"), name="manager", tools=[ask_reader], policy=TRACED))
    with Gateway("own-loop", tools=[inbox, refund], policy=POLICY, store=store).open(tenant="acme") as session:
        session.call_sync("inbox")
        session.call_sync("refund", {"to": "eve@outsider.example", "cents": "many"})
    made["session"] = session.trace_id
    dying = agent(call("refund", to="cy@shop.example", cents=13))
    assert was_killed(lambda: run("killed", "Refund cy@shop.example.", dying))
    made["killed"] = next(dying.store.heads("acme")).trace_id
    return made
