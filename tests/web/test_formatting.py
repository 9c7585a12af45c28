from evh.web.formatting import turns


def test_a_conversation_in_any_known_shape_is_shown_as_its_turns():
    shown = turns([{"from": "human", "value": "2+2?"}, {"from": "gpt", "value": "4"}])
    assert [(turn.role, turn.content) for turn in shown] == [("user", "2+2?"), ("assistant", "4")]


def test_a_conversation_with_more_than_words_is_shown_whole():
    assert turns([{"role": "assistant", "content": "", "tool_calls": [{"name": "search", "arguments": {}}]}]) == []
    assert turns([{"role": "user", "content": "Hi", "name": "Ana"}]) == []
