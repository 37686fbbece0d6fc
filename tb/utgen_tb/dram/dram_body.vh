  // LiteDRAM, as another body for the module of axi_memory.v. The file IMAGE is put straight into the chip at
  // `base`. The controller has its own timing and never fails, and no rule is checked here.
  // verilator coverage_off
  litedram dram (
    .sys_clk(clk), .sys_rst(rst),
    .awaddr(awaddr), .awlen(awlen), .awsize(awsize), .awburst(awburst), .awvalid(awvalid), .awready(awready),
    .wdata(wdata), .wstrb(wstrb), .wlast(wlast), .wvalid(wvalid), .wready(wready),
    .bresp(bresp), .bvalid(bvalid), .bready(bready),
    .araddr(araddr), .arlen(arlen), .arsize(arsize), .arburst(arburst), .arvalid(arvalid), .arready(arready),
    .rdata(rdata), .rresp(rresp), .rlast(rlast), .rvalid(rvalid), .rready(rready)
  );

  reg [7:0] reads_owed, writes_owed;
  reg is_loaded = 0;
  reg [BUS_BITS-1:0] in_file, word;
  reg [13:0] row;
  reg [2:0] bank;
  reg [6:0] column;
  integer file, place, index;

  assign {violation, bid, rid} = 0;
  assign owes = reads_owed != 0 || writes_owed != 0;

  task load;
    begin
      file = $fopen(IMAGE, "rb");
      for (place = base / 16; $fread(in_file, file) > 0; place = place + 1) begin
        for (index = 0; index < 16; index = index + 1) word[8*index +: 8] = in_file[BUS_BITS-1-8*index -: 8];
        {row, bank, column} = place;
        case (bank)
          0: dram.bank_0[{row, column}] = word;
          1: dram.bank_1[{row, column}] = word;
          2: dram.bank_2[{row, column}] = word;
          3: dram.bank_3[{row, column}] = word;
          4: dram.bank_4[{row, column}] = word;
          5: dram.bank_5[{row, column}] = word;
          6: dram.bank_6[{row, column}] = word;
          7: dram.bank_7[{row, column}] = word;
        endcase
      end
      $fclose(file);
    end
  endtask

  always @(posedge clk) begin
    if (reload || !is_loaded) load;
    is_loaded <= 1;
    reads_owed <= reads_owed + (arvalid && arready) - (rvalid && rready && rlast);
    writes_owed <= writes_owed + (awvalid && awready) - (bvalid && bready);
    beats_read <= beats_read + (rvalid && rready);
    beats_written <= beats_written + (wvalid && wready);
    if (rst) {reads_owed, writes_owed, beats_read, beats_written} <= 0;
  end
endmodule
