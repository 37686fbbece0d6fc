"""Puts `bus_driver.v` between the bench and the core's write channels."""

from importlib.resources import files

MODEL_FILE, WRITES_FILE = "bus_driver.v", "writes.txt"

_OUTCOMES = ("done", "refused", "unanswered")
PORTS = {"bus_driver_send": "input wire", **{f"bus_driver_{name}": "output wire" for name in _OUTCOMES}}

# What the core's ports are joined to, in place of the bench's.
NETS = {
    **{
        f"s_axil_{name}": f"bus_driver_send ? bus_driver_{name} : s_axil_{name}"
        for name in ("awaddr", "awvalid", "wdata", "wvalid")
    },
    "s_axil_wstrb": "bus_driver_send ? 4'hf : s_axil_wstrb",
    "s_axil_bready": "bus_driver_send || s_axil_bready",
    "s_axil_bvalid": "bus_driver_bvalid",
}
IS_BUSY = "bus_driver_send && !bus_driver_done"

INSTANCE = """\
  wire [19:0] bus_driver_awaddr;
  wire [31:0] bus_driver_wdata;
  wire bus_driver_awvalid, bus_driver_wvalid, bus_driver_bvalid;
  assign s_axil_bvalid = bus_driver_bvalid && !bus_driver_send;
  bus_driver bus_driver (
    .clk(clk), .send(bus_driver_send),
    .done(bus_driver_done), .refused(bus_driver_refused), .unanswered(bus_driver_unanswered),
    .awaddr(bus_driver_awaddr), .awvalid(bus_driver_awvalid), .awready(s_axil_awready),
    .wdata(bus_driver_wdata), .wvalid(bus_driver_wvalid), .wready(s_axil_wready),
    .bresp(s_axil_bresp), .bvalid(bus_driver_bvalid)
  );
"""


def model_text() -> str:
    return (files(__package__) / MODEL_FILE).read_text()
