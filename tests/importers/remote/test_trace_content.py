from evh.importers.traces.content import body_of
from evh.importers.traces.spans import Trace
from evh.importers.traces.to_record import trace_record

ASKED = {"role": "user", "content": "Hi"}


def test_a_turn_keeps_its_own_keys_and_not_its_sdks():
    turns = [ASKED | {"name": "Bob"}, {"role": "author", "content": "memo", "dept": "hr"}]
    assert body_of(turns) == turns
    assert body_of([{"type": "human", "content": "Hi", "id": "7", "name": None, "example": False}]) == [ASKED]


def test_each_instruction_is_kept_once():
    one, two = ({"role": "system", "content": text} for text in "AB")
    assert body_of({"messages": [ASKED], "system": "A", "instructions": "B"}) == [one, two, ASKED]
    assert body_of([two, ASKED], "A") == body_of([one, two, ASKED], "A") == [one, two, ASKED]


def test_an_outputs_own_keys_are_a_field():
    trace = Trace(id="t", start=0, spans=[], body="Hi", output={"role": "assistant", "content": "a", "confidence": 0.3})
    assert trace_record(trace).fields == {"output": "a", "output_details": {"confidence": 0.3}}
