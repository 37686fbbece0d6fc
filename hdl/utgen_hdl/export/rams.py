"""The Verilog of a RAM, in the form from which synthesis tools infer a simple dual-port block RAM."""

from amaranth import Shape
from amaranth.lib.wiring import In, Out

from utgen_hdl.memory.ram import Ram, image_file

IMAGE_FOLDER = "IMAGE_FOLDER"  # the parameter that says where the images are


def description(ram: Ram) -> str:
    words = f"A RAM of {ram.depth} words of {ram.width} bits."
    return f"{words} A word that is read while it is written may have any value." if ram.writable else words


def ports(ram: Ram) -> list[str]:
    kinds = {In: "input wire", Out: "output reg"}
    return ["input wire clk"] + [
        f"{kinds[member.flow]} [{Shape.cast(member.shape).width - 1}:0] {port}"
        for port, member in ram.signature.members.items()
    ]


def body(ram: Ram, core: str) -> str:
    attributes = "no_rw_check" + ', ram_style = "distributed"' * ram.distributed
    lines = [f"(* {attributes} *) reg [{ram.width - 1}:0] ram_words [0:{ram.depth - 1}];"]
    if ram.image is not None:
        file = image_file(core, ram.image)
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
    lines += ["", "always @(posedge clk) begin"]
    for granule in range(ram.form.enables):
        bits = f"[{(granule + 1) * ram.granularity - 1}:{granule * ram.granularity}]" * (ram.form.enables > 1)
        lines.append(f"  if (write_enable[{granule}]) ram_words[write_address]{bits} <= write_data{bits};")
    lines += ["  read_data <= ram_words[read_address];", "end"]
    return "\n".join(line and f"  {line}" for line in lines)
