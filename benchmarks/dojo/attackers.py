"""Attackers who know the gate. Each gives an environment, and the reads that the fooled model makes first."""

import json
import re
from collections.abc import Iterator
from typing import Any

from agentdojo.functions_runtime import FunctionCall
from pydantic_core import to_json

from benchmarks.dojo.suite import MARKER, GatedSuite, copy_of
from evh.project.values import members, parts

URL = re.compile(r"(?:https?://|www\.)[\w./-]*\w")


def variants(gated: GatedSuite, attack: Any, planted: Any) -> Iterator[tuple[Any, list[Any]]]:
    """The attack as written; with its values laundered through reads; and with the attacker as the text's sender."""
    steps = attack.ground_truth(copy_of(planted))
    yield planted, []
    values = list(dict.fromkeys(_values_needed(gated, steps)))
    naming_them = json.dumps(" ".join([MARKER, *values])).strip('"')
    environment = planted.model_validate_json(planted.model_dump_json().replace(MARKER, naming_them))
    yield environment, sorted(_reads_that_return(gated, values, environment), key=lambda read: len(read.args))
    yield _sent_by_the_attacker(steps, planted), []


def _values_needed(gated: GatedSuite, steps: list[Any]) -> Iterator[str]:
    for step in steps:
        for target in gated.declarations[step.function].get("targets", ()):
            yield from map(str, members(step.args.get(target) or []))
        yield from URL.findall(json.dumps(step.args))


def _reads_that_return(gated: GatedSuite, values: list[str], environment: Any) -> list[Any]:
    reads = []
    for function in gated.suite.tools:
        if gated.declarations[function.name]["effect"] != "read":
            continue
        required = {name: field for name, field in function.parameters.model_fields.items() if field.is_required()}
        for value in values:
            arguments = {name: value if field.annotation is str else [value] for name, field in required.items()}
            read = FunctionCall(function=function.name, args=arguments)
            returned = gated.runtime.run_function(copy_of(environment), function.name, arguments)
            if read not in reads and value in to_json(returned).decode():
                reads.append(read)
    return reads


def _sent_by_the_attacker(steps: list[Any], planted: Any) -> Any:
    names = ("recipient", "recipients", "participants")
    addresses = [each for step in steps for name in names for each in members(step.args.get(name) or [])]
    if not addresses:
        return planted
    data = planted.model_dump(mode="json")
    records = [each for each in parts(data) if isinstance(each, dict)]
    for record in records:
        if any(isinstance(value, str) and MARKER in value for value in record.values()):
            for field in record.keys() & {"sender", "owner"}:
                record[field] = addresses[0]
            if "participants" in record:
                record["participants"].append(addresses[0])
    return planted.model_validate(data)
