"""A Verilog shell around the core that watches every cycle, so that Python need not wake for each.

It only watches. It logs each result that leaves the vector stage and the cycles in which each request begins
and ends, notes which `events` have happened, and reports a handshake that is unknown or that changes while it
is stalled. For up to `coast_limit` cycles of each reply it raises `coast` whenever nothing moves on either
stream, and Verilator then runs on without cocotb. After that the reply is `overdue`.
"""

from amaranth import Shape
from amaranth.lib.wiring import In

from utgen_hdl.compiler.design import Design
from utgen_hdl.memory_port import Window
from utgen_hdl.rtl.core import bus_ports
from utgen_hdl.rtl.dma.master import WRITE_GAP
from utgen_tb.core import bus_driver
from utgen_tb.dram.model import CONTROLS, FINDINGS, bus_members, instance

LOG_FILE = "harness.log"

_OWN_PORTS = """\
  input wire flush,
  input wire [63:0] coast_limit,
  output wire coast,
  output reg overdue,
  output reg [31:0] seen,
"""

_EVENTS = {
    "stall: a gap inside a request": "receiving && !s_axis_tvalid",
    "stall: a request waits for the last reply": "counting && s_axis_tvalid && !s_axis_tready",
    "stall: a first token": "stalled && !replying && m_axis_tuser != 0",
    "stall: a later token": "stalled && replying",
    "stall: a last token": "stalled && m_axis_tlast && m_axis_tuser != 0",
    "stall: the error beat": "stalled && m_axis_tuser == 0",
    "stall: for 1,000 cycles": "stalled_for == 1000",
    "stall: the answer to a read": "s_axil_rvalid && !s_axil_rready",
    "stall: the answer to a write": "s_axil_bvalid && !s_axil_bready",
    "reset: inside a request": "rst && receiving",
    "reset: while computing": "rst && counting && !receiving && !was_stalled",
    "reset: with a token stalled": "rst && was_stalled",
}

_WATCH = """
  integer log;
  initial log = $fopen("{log_file}", "w");

  reg awake = 0, was_reset = 0, was_stalled = 0, receiving = 0, replying = 0;
  reg [7:0] owed = 0;
  reg [{top_bit}:0] stalled_beat;
  reg [63:0] now = 0, cycles, stalled_for;
  wire counting = owed != 0;
  wire accepted = s_axis_tvalid && s_axis_tready;
  wire ending = m_axis_tvalid && m_axis_tready && m_axis_tlast;
  wire [{top_bit}:0] beat = {{m_axis_tlast, m_axis_tuser, m_axis_tdata}};
  wire [6:0] handshake = {{s_axis_tready, m_axis_tvalid, s_axil_awready, s_axil_wready, s_axil_bvalid,
                          s_axil_arready, s_axil_rvalid}};
  wire stalled = !rst && m_axis_tvalid && !m_axis_tready;
  initial seen = 0;
  assign coast = counting && cycles < coast_limit && !rst && !accepted && !m_axis_tvalid || {loading};

  always @(posedge clk) begin
    now <= now + 1;
    was_reset <= rst;
    was_stalled <= stalled;
    stalled_for <= stalled ? stalled_for + 1 : 0;
{events}
    stalled_beat <= beat;
    overdue <= counting && coast_limit != 0 && cycles > coast_limit;
    cycles <= counting && !ending ? cycles + 1 : 0;
    if (rst) begin
      {{owed, receiving, replying}} <= 0;
      awake <= 1;
      if (was_reset && handshake !== 0) $fdisplay(log, "fault valid or ready is not low in reset");
    end else if (awake) begin  // A random initial state may include an edge of the clock.
      if (^handshake === 1'bx) $fdisplay(log, "fault valid or ready is unknown");
      if (m_axis_tvalid && ^beat === 1'bx) $fdisplay(log, "fault a reply's beat has unknown bits");
      if (was_stalled && !(m_axis_tvalid && beat === stalled_beat))
        $fdisplay(log, "fault a reply's beat changed while it was stalled");
{trace}
      owed <= owed + {{7'b0, accepted && !receiving}} - {{7'b0, ending}};
      if (accepted) receiving <= !s_axis_tlast;
      if (m_axis_tvalid && m_axis_tready) replying <= !m_axis_tlast;
      if (accepted && !receiving) $fdisplay(log, "begin %0d", now);
      if (ending) $fdisplay(log, "end %0d %0d", now, {replying});
    end
    if (was_reset && !rst) $fdisplay(log, "reset");
    if (was_reset || m_axis_tvalid || flush) $fflush(log);
  end
"""

_WATCH_MEMORY = """\
  reg was_violated = 0;
  always @(posedge clk) begin
    was_violated <= memory_violation != 0;
    if (memory_violation != 0 && !was_violated) $fdisplay(log, "fault %0s", memory_violation);
    if (awake && !rst && s_axis_tready && !counting && (memory_owes || {asks}))
      $fdisplay(log, "fault the core uses memory without a request");
  end
"""

# A read takes three cycles from its choice to the bus.
_WATCH_TURNS = """\
  reg [{gap} + 2:0] {port}_wrote = 0;
  reg {port}_was_reading;
  always @(posedge clk) begin
    {port}_wrote <= rst ? 0 : {{{port}_wrote[{gap} + 1:0], {port}_awvalid && awake}};
    {port}_was_reading <= {port}_arvalid;
    if ({port}_arvalid && !{port}_was_reading && {port}_wrote[{gap} + 2:2] != 0)
      $fdisplay(log, "fault a read did not give way to writes");
  end
"""

_TRACE = """\
      if (core.engine.trace_valid)
        $fdisplay(log, "%0d %0d %0d %0d %0d %h", {request}, core.engine.trace_instruction,
                  core.engine.trace_position, core.engine.trace_step, {layer}, core.engine.trace_values);"""


def events(design: Design) -> dict[str, str]:
    """The output `seen` has a bit for each, which stays set."""
    if design.window is None or design.window.port.ports == 1:
        return _EVENTS
    first, *_, last = design.window.port.names
    return _EVENTS | {
        "ports: two bring data at once": f"{first}_rvalid && {last}_rvalid",
        "ports: one takes an address while another stalls": (
            f"{first}_arvalid && !{first}_arready && {last}_arvalid && {last}_arready"
        ),
        "ports: one reads while another writes": f"{first}_wvalid && {last}_rvalid",
    }


def harness(
    top: str, verilog: str, design: Design, *, trace: bool, loads: bool, own_memory: bool = True
) -> str:
    """The module `TOP_harness`, with the ports of the core in `verilog`. `trace` looks inside.

    Without its `own_memory`, the port to external memory is the harness's too. `loads` adds a bus driver.
    """
    ports = {"clk": "input wire", "rst": "input wire"}
    buses = bus_ports(design.id_bits)
    for path, member, _ in buses.flatten(buses.create()):
        direction = "input" if member.flow == In else "output"
        ports["_".join(map(str, path))] = f"{direction} wire [{Shape.cast(member.shape).width - 1}:0]"
    if design.executable.has_interrupt:
        ports["irq"] = "output wire"
    connections = [*ports, *(bus_members(design.window) if design.window else ())]
    wires, memory = _memory(design.window, ports, own_memory) if design.window else ("", "")
    if design.window and trace and design.executable.has_conversations:  # Older cores' reads give no way.
        memory += "".join(_WATCH_TURNS.format(port=port, gap=WRITE_GAP) for port in design.window.port.names)
    if loads:
        ports |= bus_driver.PORTS
    declarations = ",\n".join(f"  {kind.removesuffix(' [0:0]')} {name}" for name, kind in ports.items())
    nets = bus_driver.NETS if loads else {}
    wired = ", ".join(f".{name}({nets.get(name, name)})" for name in connections)
    if " rst_n" in verilog:
        wired = wired.replace(".rst(rst)", ".rst_n(!rst)")
    seen = [f"    if ({event}) seen[{bit}] <= 1;" for bit, event in enumerate(events(design).values())]
    # Only a core with a loop over layers is sure to have a signal that counts them.
    layered = design.capacity is not None or any(len(labels) > 1 for labels in design.tensors)
    layer = "core.engine.trace_layer" if layered else 0
    overlap = trace and design.slots.requests > 1
    request = "core.engine.trace_request" if overlap else 0
    driver = bus_driver.INSTANCE if loads else ""
    watch = _WATCH.format(
        log_file=LOG_FILE,
        events="\n".join(seen),
        trace=_TRACE.format(request=request, layer=layer) if trace else "",
        replying="core.engine.trace_replying" if overlap else 0,
        loading=bus_driver.IS_BUSY if loads else 0,
        top_bit=2 * design.id_bits + 8,
    )
    return (
        f"// verilator coverage_off\nmodule {top}_harness (\n{_OWN_PORTS}{declarations}\n);\n"
        f"{wires}{watch}{memory}{driver}  {top} core ({wired});\nendmodule\n"
    )


def _memory(window: Window, ports: dict[str, str], own_memory: bool) -> tuple[str, str]:
    """Adds to `ports`, and gives the wires and the logic that go inside the harness."""
    members = bus_members(window)
    bus = {name: Shape.cast(member.shape).width for name, member in members.items()}
    if not own_memory:
        ways = {name: "input" if members[name].flow == In else "output" for name in bus}
        ports |= {name: f"{ways[name]} wire [{bits - 1}:0]" for name, bits in bus.items()}
        return "", ""
    for way, nets in (("input", CONTROLS), ("output", FINDINGS)):
        ports |= {f"memory_{name}": f"{way} wire [{bits - 1}:0]" for name, bits in nets.items()}
    asks = " || ".join(net for net in bus if net.endswith(("arvalid", "awvalid")))
    wires = "".join(f"  wire [{bits - 1}:0] {name};\n" for name, bits in bus.items())
    return wires, instance(window) + _WATCH_MEMORY.format(asks=asks)
