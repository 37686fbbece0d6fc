// An AXI4 memory for simulation, which also checks every rule that a core promises to keep.
//
// It gives one beat a cycle, reads and writes together, with up to 16 bursts outstanding each way. Each answer
// comes `latency` cycles after its address or its last beat. Above 0, `stalls` is the share in 256 of cycles in
// which each channel pauses, and makes each latency random. A write is answered `write_lag` cycles later still,
// and takes effect only then.
//
// The window is BYTES long from `base`, and begins with the file IMAGE. Burst number `failing_read` or
// `failing_write` since reset is answered with `failure`. `violation` names the first rule that was broken.
`timescale 1ns / 1ps

module axi_memory #(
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

  input wire awid, input wire [ADDRESS_BITS-1:0] awaddr, input wire [7:0] awlen, input wire [2:0] awsize,
  input wire [1:0] awburst, input wire awvalid, output reg awready,
  input wire [BUS_BITS-1:0] wdata, input wire [BUS_BITS/8-1:0] wstrb, input wire wlast, input wire wvalid,
  output reg wready,
  output wire bid, output reg [1:0] bresp, output reg bvalid, input wire bready,
  input wire arid, input wire [ADDRESS_BITS-1:0] araddr, input wire [7:0] arlen, input wire [2:0] arsize,
  input wire [1:0] arburst, input wire arvalid, output reg arready,
  output wire rid, output reg [BUS_BITS-1:0] rdata, output reg [1:0] rresp, output reg rlast, output reg rvalid,
  input wire rready
);
  // verilator lint_off WIDTH
  // verilator lint_off BLKSEQ
  // verilator coverage_off
  localparam BUS_BYTES = BUS_BITS / 8, BURSTS = 16, HELD_BEATS = BURSTS * 256;

  reg [BUS_BITS-1:0] words [0:BYTES/BUS_BYTES-1];  // The file's first byte is a word's highest.

  // Bursts and written beats wait in rings. Each count runs on from reset.
  reg [63:0] read_word [0:BURSTS-1], read_due [0:BURSTS-1], write_word [0:BURSTS-1], write_due [0:BURSTS-1];
  reg [7:0] read_length [0:BURSTS-1], write_length [0:BURSTS-1];
  reg [BUS_BITS-1:0] held_data [0:HELD_BEATS-1];
  reg [BUS_BYTES-1:0] held_strobes [0:HELD_BEATS-1];
  reg [31:0] reads_asked, reads_done, writes_asked, writes_filled, writes_done, beats_stored;
  reg [8:0] read_beat, write_beat;
  reg [63:0] now, noise;
  reg reading;
  integer file, count, beat, index;

  reg awake, was_reset, ar_waits, aw_waits, w_waits;
  reg [ADDRESS_BITS+7:0] ar_before, aw_before;
  reg [BUS_BITS+BUS_BYTES:0] w_before;

  assign {bid, rid} = 0;
  assign owes = reads_asked != reads_done || writes_asked != writes_done || rvalid || bvalid;

  task load;
    begin
      file = $fopen(IMAGE, "rb");
      if (file == 0) $display("FAIL: cannot open %0s", IMAGE);
      else count = $fread(words, file);
      if (file != 0) $fclose(file);
    end
  endtask

  initial begin
    {violation, awake, was_reset, now} = 0;
    noise = 64'h9e3779b97f4a7c15;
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

  function pauses(input [2:0] channel);
    pauses = noise[8*channel +: 8] < stalls;
  endfunction

  // The answer's valid is seen at the edge `latency` after this one.
  function [63:0] due(input [15:0] chance);
    due = now - 1 + (stalls == 0 ? latency : chance % (2 * latency + 1));
  endfunction

  always @(posedge clk) begin
    now = now + 1;
    if (stalls != 0) begin
      noise = noise ^ noise << 13;
      noise = noise ^ noise >> 7;
      noise = noise ^ noise << 17;
    end
    if (reload) load;
    if (rst) begin
      awake = 1;
      {reads_asked, reads_done, writes_asked, writes_filled, writes_done, beats_stored} = 0;
      {read_beat, write_beat, beats_read, beats_written, ar_waits, aw_waits, w_waits} = 0;
      {awready, wready, bvalid, arready, rvalid} <= 0;
      if (was_reset) demand({arvalid, awvalid, wvalid} == 0, "a valid is not low in reset");
    end else if (awake) begin
      demand(^{arvalid, awvalid, wvalid, rready, bready} !== 1'bx, "a valid or a ready is unknown");
      if (ar_waits) demand(arvalid && {araddr, arlen} == ar_before, "a read's address changed while it waited");
      if (aw_waits) demand(awvalid && {awaddr, awlen} == aw_before, "a write's address changed while it waited");
      if (w_waits) demand(wvalid && {wdata, wstrb, wlast} == w_before, "a written beat changed while it waited");
      {ar_waits, aw_waits, w_waits} = {arvalid && !arready, awvalid && !awready, wvalid && !wready};
      if (ar_waits) ar_before = {araddr, arlen};
      if (aw_waits) aw_before = {awaddr, awlen};
      if (w_waits) w_before = {wdata, wstrb, wlast};

      if (arvalid && arready) begin
        check_burst(arid, araddr, arlen, arsize, arburst);
        read_word[reads_asked % BURSTS] = (araddr - base) / BUS_BYTES;
        read_length[reads_asked % BURSTS] = arlen;
        read_due[reads_asked % BURSTS] = due(noise[63:48]);
        reads_asked = reads_asked + 1;
      end
      if (awvalid && awready) begin
        check_burst(awid, awaddr, awlen, awsize, awburst);
        demand(awaddr - base >= IMAGE_BYTES, "a burst writes the image");
        write_word[writes_asked % BURSTS] = (awaddr - base) / BUS_BYTES;
        write_length[writes_asked % BURSTS] = awlen;
        writes_asked = writes_asked + 1;
      end
      if (wvalid && wready) begin
        demand(^{wdata, wstrb} !== 1'bx, "a written beat has unknown bits");
        demand(wlast == (write_beat == write_length[writes_filled % BURSTS]), "wlast is not on the last beat");
        held_data[beats_written % HELD_BEATS] = wdata;
        held_strobes[beats_written % HELD_BEATS] = wstrb;
        beats_written = beats_written + 1;
        write_beat = wlast ? 0 : write_beat + 1;
        if (wlast) write_due[writes_filled % BURSTS] = due(noise[55:40]) + write_lag;
        writes_filled = writes_filled + wlast;
      end

      if (bvalid && bready) bvalid <= 0;
      if (!(bvalid && !bready) && writes_done != writes_filled && write_due[writes_done % BURSTS] <= now) begin
        for (beat = 0; beat <= write_length[writes_done % BURSTS]; beat = beat + 1) begin
          for (index = 0; index < BUS_BYTES; index = index + 1)
            if (held_strobes[beats_stored % HELD_BEATS][index])
              words[write_word[writes_done % BURSTS] + beat][BUS_BITS-1-8*index -: 8] =
                held_data[beats_stored % HELD_BEATS][8*index +: 8];
          beats_stored = beats_stored + 1;
        end
        writes_done = writes_done + 1;
        bvalid <= 1;
        bresp <= writes_done == failing_write ? failure : 0;
      end

      // A written beat that is known to be waiting takes the next cycle from the reads.
      reading = rvalid && !rready;
      if (!reading && reads_done != reads_asked && read_due[reads_done % BURSTS] <= now && !pauses(0)
          && !(wvalid && writes_filled != writes_asked && (!wready || !wlast))) begin
        for (index = 0; index < BUS_BYTES; index = index + 1)
          rdata[8*index +: 8] <= words[read_word[reads_done % BURSTS] + read_beat][BUS_BITS-1-8*index -: 8];
        rresp <= reads_done + 1 == failing_read ? failure : 0;
        rlast <= read_beat == read_length[reads_done % BURSTS];
        if (read_beat == read_length[reads_done % BURSTS]) {reads_done, read_beat} = {reads_done + 32'd1, 9'd0};
        else read_beat = read_beat + 1;
        beats_read = beats_read + 1;
        reading = 1;
      end
      rvalid <= reading;
      wready <= !reading && writes_filled != writes_asked && !pauses(1);
      arready <= reads_asked - reads_done < BURSTS && !pauses(2);
      awready <= writes_asked - writes_done < BURSTS && !pauses(3);
    end
    was_reset = rst;
  end
endmodule
