// An AXI4 memory for simulation, which also checks every rule that a core promises to keep.
//
// It gives one beat a cycle, reads and writes together, with up to 16 bursts outstanding each way. Each answer
// comes `latency` cycles after its address or its last beat. Above 0, `stalls` is the share in 256 of cycles in
// which each channel pauses, and makes each latency random. A write is answered `write_lag` cycles later still,
// and takes effect only then.
//
// That holds for each of its PORTS, whose signals lie side by side. They share only the contents, and above 0
// `stalls` also makes some slower than others.
//
// The window is BYTES long from `base`, and begins with the file IMAGE. Burst number `failing_read` or
// `failing_write` since reset is answered with `failure`. `violation` names the first rule that was broken.
`timescale 1ns / 1ps

module axi_memory #(
  parameter PORTS = 1,
  parameter BUS_BITS = 128,
  parameter ADDRESS_BITS = 64,
  parameter BURST_BEATS = 256,
  parameter [63:0] IMAGE_BYTES = 0,
  parameter [63:0] BYTES = 4096,
  parameter IMAGE = "image.bin"
) (
  input wire clk,
  input wire rst,
  input wire [63:0] base,
  input wire [15:0] latency,
  input wire [15:0] write_lag,
  input wire [7:0] stalls,
  input wire [31:0] failing_read,
  input wire [31:0] failing_write,
  input wire [1:0] failure,
  input wire reload,  // reads IMAGE again
  output reg [8*48-1:0] violation,
  output reg [63:0] beats_read,
  output reg [63:0] beats_written,
  output wire owes,  // some answer

  input wire [PORTS-1:0] awid, awvalid, wlast, wvalid, bready, arid, arvalid, rready,
  input wire [PORTS*ADDRESS_BITS-1:0] awaddr, araddr,
  input wire [PORTS*8-1:0] awlen, arlen,
  input wire [PORTS*3-1:0] awsize, arsize,
  input wire [PORTS*2-1:0] awburst, arburst,
  input wire [PORTS*BUS_BITS-1:0] wdata,
  input wire [PORTS*BUS_BITS/8-1:0] wstrb,
  output wire [PORTS-1:0] bid, rid,
  output reg [PORTS-1:0] awready, wready, bvalid, arready, rlast, rvalid,
  output reg [PORTS*2-1:0] bresp, rresp,
  output reg [PORTS*BUS_BITS-1:0] rdata
);
  // verilator lint_off WIDTH
  // verilator lint_off BLKSEQ
  // verilator coverage_off
  localparam BUS_BYTES = BUS_BITS / 8, BURSTS = 16, HELD_BEATS = BURSTS * 256;

  reg [BUS_BITS-1:0] words [0:BYTES/BUS_BYTES-1];  // The file's first byte is a word's highest.
  reg [31:0] all_reads, all_writes;
  wire [PORTS-1:0] port_owes;
  integer file, count;

  assign {bid, rid} = 0;
  assign owes = |{port_owes, rvalid, bvalid};

  task load;
    begin
      file = $fopen(IMAGE, "rb");
      if (file == 0) $display("FAIL: cannot open %0s", IMAGE);
      else count = $fread(words, file);
      if (file != 0) $fclose(file);
    end
  endtask

  initial begin
    violation = 0;
    load;
  end

  task demand(input holds, input [8*48-1:0] rule);
    if (holds !== 1 && violation == 0) violation = rule;
  endtask

  task check_burst(input id, input [63:0] address, input [7:0] length, input [2:0] size, input [1:0] kind);
    begin
      demand(id == 0 && kind == 1 && 1 << size == BUS_BYTES, "a burst is not of whole, incrementing beats");
      demand(address % BUS_BYTES == 0 && length < BURST_BEATS, "a burst is unaligned or too long");
      demand(address % 4096 + (length + 1) * BUS_BYTES <= 4096, "a burst crosses 4 KB");
      demand(address >= base && address - base + (length + 1) * BUS_BYTES <= BYTES, "a burst leaves the window");
    end
  endtask

  always @(posedge clk) begin
    if (reload) load;
    if (rst) {all_reads, all_writes, beats_read, beats_written} = 0;
  end

  genvar p;
  generate for (p = 0; p < PORTS; p = p + 1) begin : port
    wire [ADDRESS_BITS-1:0] aw_addr = awaddr[p*ADDRESS_BITS +: ADDRESS_BITS];
    wire [ADDRESS_BITS-1:0] ar_addr = araddr[p*ADDRESS_BITS +: ADDRESS_BITS];
    wire [7:0] aw_len = awlen[8*p +: 8], ar_len = arlen[8*p +: 8];
    wire [2:0] aw_size = awsize[3*p +: 3], ar_size = arsize[3*p +: 3];
    wire [1:0] aw_burst = awburst[2*p +: 2], ar_burst = arburst[2*p +: 2];
    wire [BUS_BITS-1:0] w_data = wdata[p*BUS_BITS +: BUS_BITS];
    wire [BUS_BYTES-1:0] w_strb = wstrb[p*BUS_BYTES +: BUS_BYTES];

    // Bursts and written beats wait in rings. Each count runs on from reset.
    reg [63:0] read_word [0:BURSTS-1], read_due [0:BURSTS-1], write_word [0:BURSTS-1], write_due [0:BURSTS-1];
    reg [31:0] read_number [0:BURSTS-1];
    reg [7:0] read_length [0:BURSTS-1], write_length [0:BURSTS-1];
    reg [BUS_BITS-1:0] held_data [0:HELD_BEATS-1];
    reg [BUS_BYTES-1:0] held_strobes [0:HELD_BEATS-1];
    reg [31:0] reads_asked, reads_done, writes_asked, writes_filled, writes_done, beats_held, beats_stored;
    reg [8:0] read_beat, write_beat;
    reg [63:0] now = 0, noise = 64'h9e3779b97f4a7c15 * (p + 1);
    reg reading;
    integer beat, index;

    reg awake = 0, was_reset = 0, ar_waits, aw_waits, w_waits;
    reg [ADDRESS_BITS+7:0] ar_before, aw_before;
    reg [BUS_BITS+BUS_BYTES:0] w_before;

    assign port_owes[p] = reads_asked != reads_done || writes_asked != writes_done;

    function pauses(input [2:0] channel);
      pauses = noise[8*channel +: 8] < stalls;
    endfunction

    // The answer's valid is seen at the edge `latency` after this one.
    function [63:0] due(input [15:0] chance);
      due = now - 1 + (stalls == 0 ? latency : chance % (2 * latency * (p % 3 + 1) + 1));
    endfunction

    always @(posedge clk) begin
      now = now + 1;
      if (stalls != 0) begin
        noise = noise ^ noise << 13;
        noise = noise ^ noise >> 7;
        noise = noise ^ noise << 17;
      end
      if (rst) begin
        awake = 1;
        {reads_asked, reads_done, writes_asked, writes_filled, writes_done, beats_held, beats_stored} = 0;
        {read_beat, write_beat, ar_waits, aw_waits, w_waits} = 0;
        {awready[p], wready[p], bvalid[p], arready[p], rvalid[p]} <= 0;
        if (was_reset) demand({arvalid[p], awvalid[p], wvalid[p]} == 0, "a valid is not low in reset");
      end else if (awake) begin
        demand(^{arvalid[p], awvalid[p], wvalid[p], rready[p], bready[p]} !== 1'bx, "a valid or a ready is unknown");
        if (ar_waits) demand(arvalid[p] && {ar_addr, ar_len} == ar_before, "a read's address changed while it waited");
        if (aw_waits) demand(awvalid[p] && {aw_addr, aw_len} == aw_before, "a write's address changed while it waited");
        if (w_waits) demand(wvalid[p] && {w_data, w_strb, wlast[p]} == w_before, "a written beat changed while it waited");
        {ar_waits, aw_waits, w_waits} = {arvalid[p] && !arready[p], awvalid[p] && !awready[p], wvalid[p] && !wready[p]};
        if (ar_waits) ar_before = {ar_addr, ar_len};
        if (aw_waits) aw_before = {aw_addr, aw_len};
        if (w_waits) w_before = {w_data, w_strb, wlast[p]};

        if (arvalid[p] && arready[p]) begin
          check_burst(arid[p], ar_addr, ar_len, ar_size, ar_burst);
          read_word[reads_asked % BURSTS] = (ar_addr - base) / BUS_BYTES;
          read_length[reads_asked % BURSTS] = ar_len;
          read_due[reads_asked % BURSTS] = due(noise[63:48]);
          all_reads = all_reads + 1;
          read_number[reads_asked % BURSTS] = all_reads;
          reads_asked = reads_asked + 1;
        end
        if (awvalid[p] && awready[p]) begin
          check_burst(awid[p], aw_addr, aw_len, aw_size, aw_burst);
          demand(aw_addr - base >= IMAGE_BYTES, "a burst writes the image");
          write_word[writes_asked % BURSTS] = (aw_addr - base) / BUS_BYTES;
          write_length[writes_asked % BURSTS] = aw_len;
          writes_asked = writes_asked + 1;
        end
        if (wvalid[p] && wready[p]) begin
          demand(^{w_data, w_strb} !== 1'bx, "a written beat has unknown bits");
          demand(wlast[p] == (write_beat == write_length[writes_filled % BURSTS]), "wlast is not on the last beat");
          held_data[beats_held % HELD_BEATS] = w_data;
          held_strobes[beats_held % HELD_BEATS] = w_strb;
          beats_held = beats_held + 1;
          beats_written = beats_written + 1;
          write_beat = wlast[p] ? 0 : write_beat + 1;
          if (wlast[p]) write_due[writes_filled % BURSTS] = due(noise[55:40]) + write_lag;
          writes_filled = writes_filled + wlast[p];
        end

        if (bvalid[p] && bready[p]) bvalid[p] <= 0;
        if (!(bvalid[p] && !bready[p]) && writes_done != writes_filled && write_due[writes_done % BURSTS] <= now) begin
          for (beat = 0; beat <= write_length[writes_done % BURSTS]; beat = beat + 1) begin
            for (index = 0; index < BUS_BYTES; index = index + 1)
              if (held_strobes[beats_stored % HELD_BEATS][index])
                words[write_word[writes_done % BURSTS] + beat][BUS_BITS-1-8*index -: 8] =
                  held_data[beats_stored % HELD_BEATS][8*index +: 8];
            beats_stored = beats_stored + 1;
          end
          writes_done = writes_done + 1;
          all_writes = all_writes + 1;
          bvalid[p] <= 1;
          bresp[2*p +: 2] <= all_writes == failing_write ? failure : 0;
        end

        // A written beat that is known to be waiting takes the next cycle from the reads.
        reading = rvalid[p] && !rready[p];
        if (!reading && reads_done != reads_asked && read_due[reads_done % BURSTS] <= now && !pauses(0)
            && !(wvalid[p] && writes_filled != writes_asked && (!wready[p] || !wlast[p]))) begin
          for (index = 0; index < BUS_BYTES; index = index + 1)
            rdata[p*BUS_BITS + 8*index +: 8] <= words[read_word[reads_done % BURSTS] + read_beat][BUS_BITS-1-8*index -: 8];
          rresp[2*p +: 2] <= read_number[reads_done % BURSTS] == failing_read ? failure : 0;
          rlast[p] <= read_beat == read_length[reads_done % BURSTS];
          if (read_beat == read_length[reads_done % BURSTS]) {reads_done, read_beat} = {reads_done + 32'd1, 9'd0};
          else read_beat = read_beat + 1;
          beats_read = beats_read + 1;
          reading = 1;
        end
        rvalid[p] <= reading;
        wready[p] <= !reading && writes_filled != writes_asked && !pauses(1);
        arready[p] <= reads_asked - reads_done < BURSTS && !pauses(2);
        awready[p] <= writes_asked - writes_done < BURSTS && !pauses(3);
      end
      was_reset = rst;
    end
  end endgenerate
endmodule
