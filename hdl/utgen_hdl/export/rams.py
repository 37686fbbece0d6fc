"""The Verilog of a RAM, in the form from which tools infer a block RAM. For a macro, it is the model."""

from amaranth import Shape
from amaranth.lib.wiring import In, Out

from utgen_hdl.rtl.memory.ram import Form, image_file

IMAGE_FOLDER = "IMAGE_FOLDER"  # the parameter that says where the images are
PACKED = "PACKED_BYTE_RAMS"  # the Verilog macro that chooses Quartus's form
ULTRA = "ULTRA_RAMS"  # and the one that asks for UltraRAM, for a RAM as deep as this
ULTRA_DEPTH = 2048


def description(form: Form) -> str:
    words = f"{form.depth} words of {form.width} bits."
    if form.macro_ports:
        ports = "one port" if form.macro_ports == 1 else "a read port and a write port"
        return f"A model of a macro with {ports}, and {words} Replace it with the real one."
    undefined = " A word that is read while it is written may have any value."
    return f"A RAM of {words}{undefined if form.enables else ''}"


def ports(form: Form) -> list[str]:
    kinds = {In: "input wire", Out: "output wire" if form.distributed else "output reg"}
    return ["input wire clk"] + [
        f"{kinds[member.flow]} [{Shape.cast(member.shape).width - 1}:0] {port}"
        for port, member in form.members().items()
    ]


def body(form: Form, core: str) -> str:
    """Vivado's manual writes a byte as a range of bits, and Quartus's as a SystemVerilog array's element."""
    plain = _statements(form, core, packed=False)
    if form.enables <= 1 or form.macro_ports:
        return plain
    return f"`ifdef {PACKED}\n{_statements(form, core, packed=True)}\n`else\n{plain}\n`endif"


def _statements(form: Form, core: str, *, packed: bool) -> str:
    size = form.width // max(form.enables, 1)
    word = f"[{form.enables - 1}:0][{size - 1}:0]" if packed else f"[{form.width - 1}:0]"
    attributes = ["no_rw_check", 'ramstyle = "no_rw_check"']  # for Yosys, and for Quartus
    if form.distributed:
        attributes.append('ram_style = "distributed"')
    lines = [f"(* {', '.join(attributes)} *) reg {word} ram_words [0:{form.depth - 1}];"]
    if form.depth >= ULTRA_DEPTH and form.enables and form.image is None and not form.macro_ports:
        lines[:0] = [f"`ifdef {ULTRA}", '(* ram_style = "ultra" *)', "`endif"]
    if form.image is not None:
        file = image_file(core, form.image)
        lines += [
            "",
            "generate",
            f'  if ({IMAGE_FOLDER} == "") begin : image_here',
            f'    initial $readmemh("{file}", ram_words);',
            "  end else begin : image_in_folder",
            f'    initial $readmemh({{{IMAGE_FOLDER}, "/{file}"}}, ram_words);',
            "  end",
            "endgenerate",
        ]
    read, written = ("address", "address") if form.macro_ports == 1 else ("read_address", "write_address")
    reading = f"{'if (read_enable) ' if form.macro_ports else ''}read_data <= ram_words[{read}];"
    if form.distributed:  # Such a RAM has no register of its own. One for the address is smaller and faster.
        top = Shape.cast(form.members()[read].shape).width - 1
        lines += [f"reg [{top}:0] shown_address;", "assign read_data = ram_words[shown_address];"]
        reading = f"shown_address <= {read};"
    lines += ["", "always @(posedge clk) begin"]
    for granule in range(form.enables):
        bits = f"[{(granule + 1) * size - 1}:{granule * size}]" if form.enables > 1 else ""
        part = f"[{granule}]" if packed else bits
        lines.append(f"  if (write_enable[{granule}]) ram_words[{written}]{part} <= write_data{bits};")
    lines += [f"  {reading}", "end"]
    return "\n".join(line and f"  {line}" for line in lines)
