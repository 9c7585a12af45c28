"""Every name that evh gives a span, an attribute or a metric.

The GenAI conventions are provisional (their status is Development), so the `gen_ai.` names may change. The Python
package has deprecated its constants for them, which is why they are written out here, and tested against it.
"""

INVOKE_AGENT = "invoke_agent"
EXECUTE_TOOL = "execute_tool"
CHAT = "chat"
UNKNOWN_TOOL = "(unknown)"

OPERATION = "gen_ai.operation.name"
AGENT = "gen_ai.agent.name"
CONVERSATION = "gen_ai.conversation.id"
PROVIDER = "gen_ai.provider.name"
REQUEST_MODEL = "gen_ai.request.model"
RESPONSE_MODEL = "gen_ai.response.model"
FINISH_REASONS = "gen_ai.response.finish_reasons"
INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens"
TOKEN_TYPE = "gen_ai.token.type"
TOOL_NAME = "gen_ai.tool.name"
TOOL_CALL_ID = "gen_ai.tool.call.id"
ERROR_TYPE = "error.type"
TOKEN_METRIC = "gen_ai.client.token.usage"

# Content, set only under `capture_content`.
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_RESULT = "gen_ai.tool.call.result"
RUN_GOAL = "evh.run.goal"
RUN_ANSWER = "evh.run.answer"

# What the conventions have no name for.
TENANT = "evh.tenant"
COST = "evh.cost.usd"
RESUMED = "evh.run.resumed"
RUN_STATUS = "evh.run.status"
RUN_REASON = "evh.run.reason"
RUN_MODE = "evh.run.mode"  # only on a run in shadow mode
RUN_STEPS = "evh.run.steps"
RUN_TOKENS = "evh.run.tokens"
RUN_COST = "evh.run.cost.usd"
TOOL_STATUS = "evh.tool.status"
TOOL_VERDICT = "evh.tool.verdict"
TOOL_EFFECT = "evh.tool.effect"
TOOL_CAPABILITY = "evh.tool.capability"
ARGUMENTS_HASH = "evh.tool.arguments_hash"
POLICY_DECISION = "evh.policy.decision"
POLICY_RULE = "evh.policy.rule"
APPROVAL = "evh.approval.id"
COST_METRIC = "evh.client.cost"
