"""The Verilator warnings that a core is excused, each with its reason."""

# Each comes from how Amaranth writes Verilog, and not from the design: the rule, its messages, the reason.
_WAIVERS = [
    # By its message alone, since Verilator before 5.038 refuses the name PROCASSINIT.
    (None, ["Procedural assignment to declaration with initial value*"], "That is the power-up value."),
    (
        "UNUSEDSIGNAL",
        ["*"],
        "Every name for a net is kept, for waveforms, and results are cut to size later.",
    ),
    ("CASEINCOMPLETE", ["*"], "A default is assigned before each `case`, so no latch can form."),
    ("UNOPTFLAT", ["*"], "One field of a word may come from another. No bit depends on itself."),
    ("WIDTHEXPAND", ["Operator * expects *"], "Leading zeros and copies of the sign are left to Verilog."),
    ("WIDTHTRUNC", ["Logical operator LOGNOT expects 1 bit*"], "A comparison with zero is written as `!`."),
    ("WIDTHTRUNC", ["*Assign RHS's SHIFTR generates*"], "A part chosen by a signal is written as a shift."),
    ("VARHIDDEN", ["*upper scope: '{top}'*"], "A net may have the name that was chosen for the core."),
]


def waivers(top: str) -> str:
    """The Verilator configuration that ships with a core. It covers no file but that core's own."""
    lines = ["`verilator_config", "// Give this file to Verilator before the core's sources."]
    for rule, messages, reason in _WAIVERS:
        lines += ["", f"// {reason}"]
        lines += [
            f'lint_off{f" -rule {rule}" if rule else ""} -file "{file}" -match "{message.format(top=top)}"'
            for file in (f"*{top}.v", f"*{top}_*.v")
            for message in messages
        ]
    return "\n".join([*lines, ""])
