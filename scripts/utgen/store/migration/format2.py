"""From format 2, which held the classes of its release field by field, and most choices by number."""

from collections import defaultdict
from typing import Any

from utgen.store.migration.plain import Plain

# The names of an instruction's choices, in the order of their numbers.
_CHOICES = {
    "keys": "none source prefix",
    "feed": "nothing vector weights keys values row",
    "scalar": "one norm root step_weight maximum reciprocal temperature narrow restore peak",
    "scaling": "none table vector cache",
    "function": "none relu exponential gate",
    "width": "activation operand byte",
    "packing": "packed by_head key value",
    "region": "a b c distribution",
    "action": "none start next_position next_step decode next_token claim next_layer flush admit release "
    "select narrow",
    "condition": "always requested pending more_positions steps_left more_steps another_step running settled "
    "sampling last more_layers storing vacant carrying_on fresh finished",
}
_WATCH_BITS = ("moments", "maximum", "sum", "halt", "best", "draw", "reply", "exponent", "peak", "seal")
_DEFAULT_SHIFT = 14


def program(stored: Plain) -> Plain:
    executable = stored["executable"]
    start, control, drain = executable["overheads"]
    window = executable["window"]
    if window is not None:
        window = window["port"] | {key: window[key] for key in ("starts", "image_bytes", "bytes")}
    return {
        "format": 3,
        **stored["geometry"],
        "host_encoder": stored["host_encoder"],
        "slots": executable["slots"]["count"],
        "requests": executable["slots"]["requests"],
        "interleaved": executable["slots"]["interleaved"],
        "fingerprint": executable["fingerprint"],
        "has_checksums": False,
        "has_interrupt": True,
        "has_cycles_high": False,
        "depths": executable["depths"],
        "tables": [_named(table, "memory", "address", "label") for table in executable["tables"]],
        "constants": [_named(word, "shift", "epsilon") for word in executable["constants"]],
        "window": window,
        "code": {
            "instructions": [_instruction(instruction) for instruction in executable["instructions"]],
            "start_cycles": start,
            "control_cycles": control,
            "drain_cycles": drain,
        },
    }


def _instruction(stored: Plain) -> Plain:
    instruction = dict(stored)
    for key, names in _CHOICES.items():
        if stored.get(key) is not None:
            instruction[key] = names.split()[stored[key]]
    if stored["kind"] == "work":
        instruction.update(instruction.pop("note"))
        instruction["watch"] = [name for bit, name in enumerate(_WATCH_BITS) if stored["watch"] >> bit & 1]
        instruction["addresses"] = {port: _address(at) for port, at in stored["addresses"].items()}
    return instruction


def _address(stored: Plain) -> Plain:
    return {
        "base": stored["base"],
        "terms": [_named(term, "counter", "stride", "ring", "tap") for term in stored["terms"]],
        "strides": _named(stored["walk"], "head", "group", "word") if stored["walk"] else None,
    }


def _named(values: list[object], *names: str) -> Plain:
    return dict(zip(names, values, strict=True))


def integers(stored: Plain) -> Plain:
    """Its records refer to earlier ones by number, and leave out each field that has its default."""
    lists: dict[str, list[Plain]] = defaultdict(list)
    converted: list[Any] = []

    def listed(name: str, item: Plain) -> int:
        lists[name].append(item)
        return len(lists[name]) - 1

    def convert(description: object) -> Any:
        match description:
            case {"array": tensor, "shape": shape}:
                return {"tensor": tensor, "shape": shape}
            case {"constant": array}:
                return listed("constants", convert(array))
            case {"options": keys}:
                return keys
            case {"choice": _, "name": name}:
                return name.lower()
            case {"number": number}:
                return converted[number]
            case {"record": kind, "fields": fields}:
                return record(kind, {name: convert(field) for name, field in fields.items()})
            case list():
                return [convert(item) for item in description]
        return description

    def record(kind: str, fields: Plain) -> object:
        match kind:
            case "Value":
                return listed("values", fields)
            case "Fused":
                return listed("operations", _operation(fields))
            case "Region":
                return fields.get("blocks", [])
            case "Side":
                return {"tail": [], "repeat": [], **fields}
        return fields

    for description in stored["records"]:
        converted.append(convert(description))
    model = converted[-1]
    return {
        "format": 3,
        "numbers": model["formats"]["name"],
        "weight_bits": model["formats"].get("weight_bits", 8),
        "sampler": "powers",
        **model["program"],
        **lists,
    }


def _operation(fields: Plain) -> Plain:
    rounding = fields.pop("rounding", {})
    renamed = {
        "score_scale": fields.pop("gain", 1),
        "gains": fields.pop("scale", None),
        "shift": rounding.get("shift", _DEFAULT_SHIFT),
        "epsilon": rounding.get("epsilon", 0),
        "scale": rounding.get("unit"),
        "zero_point": rounding.get("origin"),
    }
    return fields | renamed
