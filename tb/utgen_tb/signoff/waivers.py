"""The lines of Verilog that need not run in the whole core's benches, and why."""

import re
from typing import NamedTuple


class Waiver(NamedTuple):
    """`file` and `line` are regular expressions. A line that does run is counted, and not waived."""

    file: str
    line: str
    reason: str


_OWN = "^small_(static|dynamic|slots)_core"
_WAIVERS = (
    # These cannot run in any core.
    Waiver("", r"if \(time_zero\) begin end", "It is empty, and only makes its block run at time 0."),
    Waiver(
        "_matrix_engine", r"operand_\d+_1 <= ", "An operand's exponent fits it, so it saturates only upward."
    ),
    Waiver(
        "_(bias|scale|constants)_address_generator",
        r"if \(+(beat_valid|next_column|beat_at_1_first_column)|current_columns \?",
        "This port is read once in a group, so its address generator never counts a second column.",
    ),
    Waiver(
        "_constants_address_generator",
        r"if \((next_row|next_head|group_count_bits|bank_bits)|\| bank_bits\)|current_rows \?",
        "The constants are read once in an instruction, so their address generator counts no second group.",
    ),
    Waiver(
        "_(bias|block_scale|scale|constants)_address_generator",
        r"(accumulating|_accumulates) \?",
        "Only the tiles of a V are read in the order of an accumulation.",
    ),
    Waiver(
        "_(block_scale|constants)_address_generator",
        r"if \(.*(turning_back|turning_back_bits_\d+|_turn)\)",
        "Heads take turns only at a K or V, which has no such words for each.",
    ),
    Waiver("_address_generator", r"if \(fields_at_0_moving\)", "The test stands again inside itself."),
    Waiver("_fields", r"else if \(program_word_valid & ", "It repeats the test before it."),
    Waiver("_weight_decoder", r"2'h3:", "No factor has this as its top digit."),
    Waiver("_keeper", r"if \(1'h0\)", "Its test is a constant."),
    Waiver("_prober", r"_bursts_ready", "A probe comes only while the master is idle, and so ready."),
    # Other checks are exhaustive for these.
    Waiver(
        "_(matrix_engine|vector_stage)",
        r"(fetched_exponent|amount_at_2)\[\d\] \?",
        "This is a stage of a shifter, and its unit's bench takes it both ways.",
    ),
    Waiver(r"_inverse(_root)?\.", r"assign leading_", "Its unit's bench puts the leading one at every bit."),
    Waiver("_sifter", r"8'h\w+:", "Its unit's bench reads every entry."),
    Waiver(
        "_(inverse|inverse_root|sigmoid|exponential|activation_table)",
        r"'h\w+:",
        "Its unit's bench reads every entry.",
    ),
    Waiver(
        r"_master\.", r"_taken & \(~ a[rw]_allowed\)", "The proof of AXI4 bursts covers every burst and base."
    ),
    Waiver(
        "_norm_unit", r"spread <= ", "Only a constant vector's spread is negative, as in its unit's bench."
    ),
    # A small core's shape rules these out, and no other's is waived.
    Waiver(f"{_OWN}.*_softmax_argmax_unit", r"if \(forcing", "It hears no speech, so it forces no language."),
    Waiver(f"{_OWN}.*_norm_unit", r"keeping_mean \?", "Only an embedder's last norm keeps its mean."),
    Waiver("^small_(static|dynamic)_core.*_controller", r"choosing <= ", "With one slot, nothing reads it."),
    Waiver("^small_static_core.*_dispatcher", r"cursors_0_column ==", "Its replies are shorter than a word."),
    Waiver(f"{_OWN}.*_penalty_unit", r"! marked\[", "The marks of all its ids are one word."),
    Waiver("^small_dynamic_core.*_sequencer", r"source_keys : prefix_keys", "It has no encoder."),
    Waiver("^small_dynamic_core.*_peak_unit", r"3'h[2-5]:", "Only two of its six heads have a K and a V."),
    Waiver(
        "^small_slots_core.*_(writer|unpacker)", r"ends_word\b", "None of its words is wider than its bus."
    ),
    Waiver("^small_slots_core.*_writer", r"if \(scaling\)", "Its static numbers have no scales to store."),
    Waiver("^small_slots_core.*_checker", r"\bfifo\b|3'h[1-4]:", "Each of its two sees only its own FIFOs."),
    Waiver("^small_general_core.*_writer", r"\(~ joins\)", "Words join a beat in order, so its top is last."),
)


def reason_to_waive(file: str, line: str) -> str | None:
    fitting = (waiver for waiver in _WAIVERS if re.search(waiver.file, file) and re.search(waiver.line, line))
    return next((waiver.reason for waiver in fitting), None)
