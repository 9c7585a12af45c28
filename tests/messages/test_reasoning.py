import pytest

from evh.messages import split_reasoning
from evh.messages.reasoning import without_reasoning


@pytest.mark.parametrize(
    ("reply", "reasoning", "rest"),
    [
        ("<think>a</think>\n\nb", "a", "b"),
        ("<Thinking>a</Thinking>b", "a", "b"),
        ("a</think>b", "a", "b"),
        ("<think>a", "a", ""),
        ("b\n<think>a", "a", "b"),
        ("<thinking>a<reflection>b</reflection>c</thinking>d", "a<reflection>b</reflection>c", "d"),
        ("<think>a</think>b<think>c</think>", "a\nc", "b"),
        ("[THINK]a[/THINK]b", "a", "b"),
        ("<seed:think>a</seed:think>b", "a", "b"),
        ("<|begin_of_thought|>a<|end_of_thought|><|begin_of_solution|>b<|end_of_solution|>", "a", "b"),
        ("<|channel|>analysis<|message|>a<|channel|>final<|message|>b<|return|>", "<|message|>a", "b"),
        ("Use the <think> tag. ", "", "Use the <think> tag. "),
        ('{"text": "a</think>b"}', "", '{"text": "a</think>b"}'),
    ],
)
def test_reasoning_is_set_apart_from_the_answer(reply, reasoning, rest):
    assert split_reasoning(reply) == (reasoning, rest)
    assert without_reasoning(reply) == rest
