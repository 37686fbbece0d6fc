"""General cores of format 3 that did not store their own fingerprint: versions 2 and 3."""

import hashlib

from utgen.store.migration.plain import Plain

_CAPACITY = (
    "width", "positions", "heads", "rows", "columns", "head_stride", "group_stride", "layers", "ends",
    "variants", "instructions", "modes", "terms", "operand_words", "vector_words", "resident_words", "pages",
    "marks",
)  # fmt: skip
_AFTER_VERSION_2 = ["sums", "most_guesses", "guesses", "bands", "frames_line", "preamble"]


def program(stored: Plain) -> Plain:
    """Any other comes back as it is. The fingerprint was a digest of this text."""
    if not stored.get("capacity") or "core_fingerprint" in stored:
        return stored
    version, capacity = stored.get("version", 2), stored["capacity"]
    slots = f"count={stored['slots']}, requests={stored['requests']}, interleaved={stored['interleaved']}"
    room = ", ".join(f"{name}={capacity.get(name, 0)}" for name in _CAPACITY)
    if version == 3:
        slots += f", drafts={stored.get('drafts', False)}"
        room += f", guesses={capacity.get('guesses', 0)}"
    geometry = f"rows={stored['rows']}, columns={stored['columns']}"
    facts = f"({version}, Geometry({geometry}), Slots({slots}), Capacity({room}))"
    return stored | {
        "core_fingerprint": int.from_bytes(hashlib.sha256(facts.encode()).digest()[:4]),
        "lacks": [*(_AFTER_VERSION_2 if version == 2 else []), "code_bits"],
    }
