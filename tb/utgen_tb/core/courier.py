"""Puts `courier.v` between the bench and the core's write channels."""

from importlib.resources import files

MODEL_FILE, WRITES_FILE = "courier.v", "writes.txt"

_OUTCOMES = ("done", "refused", "unanswered")
PORTS = {"courier_send": "input wire", **{f"courier_{name}": "output wire" for name in _OUTCOMES}}

# What the core's ports are joined to, in place of the bench's.
NETS = {
    **{
        f"s_axil_{name}": f"courier_send ? courier_{name} : s_axil_{name}"
        for name in ("awaddr", "awvalid", "wdata", "wvalid")
    },
    "s_axil_wstrb": "courier_send ? 4'hf : s_axil_wstrb",
    "s_axil_bready": "courier_send || s_axil_bready",
    "s_axil_bvalid": "courier_bvalid",
}
IS_BUSY = "courier_send && !courier_done"

INSTANCE = """\
  wire [19:0] courier_awaddr;
  wire [31:0] courier_wdata;
  wire courier_awvalid, courier_wvalid, courier_bvalid;
  assign s_axil_bvalid = courier_bvalid && !courier_send;
  courier courier (
    .clk(clk), .send(courier_send),
    .done(courier_done), .refused(courier_refused), .unanswered(courier_unanswered),
    .awaddr(courier_awaddr), .awvalid(courier_awvalid), .awready(s_axil_awready),
    .wdata(courier_wdata), .wvalid(courier_wvalid), .wready(s_axil_wready),
    .bresp(s_axil_bresp), .bvalid(courier_bvalid)
  );
"""


def model_text() -> str:
    return (files(__package__) / MODEL_FILE).read_text()
