// Makes the AXI4-Lite writes of the file `writes.txt`, an address and a word on each line, while `send` is high.
//
// Loading weights from Python would take longer than all the rest of a test. It is `done` after the last write,
// or one that was `refused`, or one that is `unanswered` for PATIENCE cycles.
// verilator coverage_off
module bus_driver #(
  parameter PATIENCE = 5000
) (
  input wire clk,
  input wire send,
  output reg done, output reg refused, output reg unanswered,
  output reg [19:0] awaddr, output reg awvalid, input wire awready,
  output reg [31:0] wdata, output reg wvalid, input wire wready,
  input wire [1:0] bresp, input wire bvalid
);
  reg was_sending = 0;
  reg [31:0] address, word;
  integer file, found, waited;

  always @(posedge clk) begin
    was_sending <= send;
    if (send && !was_sending) file = $fopen("writes.txt", "r");
    if (was_sending && !send) $fclose(file);
    if (awready) awvalid <= 0;
    if (wready) wvalid <= 0;
    waited <= waited + 1;
    if (!send) begin
      {done, refused, unanswered, awvalid, wvalid} <= 0;
    end else if (bvalid && bresp !== 0) begin
      {done, refused} <= 2'b11;
    end else if (!done && (bvalid || !was_sending)) begin
      found = $fscanf(file, "%h %h", address, word);
      {awaddr, wdata, waited} <= {address[19:0], word, 32'd0};
      {done, awvalid, wvalid} <= found == 2 ? 3'b011 : 3'b100;
    end else if (!done && waited == PATIENCE) begin
      {done, unanswered} <= 2'b11;
    end
  end
endmodule
