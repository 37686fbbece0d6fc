// What lies around a core with external memory: a master for its registers, and a memory that has 32 bits and
// takes one burst at a time each way. A harness follows this.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "Vtop.h"

static Vtop *core;
static uint8_t own_memory[1 << 20], *memory = own_memory;
static bool reads_fail, writes_fail, ignores_strobes;
static uint64_t stuck_low; // address bits

static uint8_t *at(uint64_t address) { return memory + (address & ~stuck_low) % sizeof own_memory; }

static void tick() {
    static uint64_t reading, writing;
    static int beats_left;
    static bool is_writing;
    core->m_axi_arready = !beats_left, core->m_axi_rvalid = beats_left > 0, core->m_axi_rlast = beats_left == 1;
    memcpy(&core->m_axi_rdata, at(reading), 4);
    core->m_axi_awready = !is_writing && !core->m_axi_bvalid, core->m_axi_wready = is_writing;
    core->m_axi_rresp = 2 * reads_fail, core->m_axi_bresp = 2 * writes_fail;
    core->clk = 0, core->eval();

    bool answers = core->m_axi_bvalid && !core->m_axi_bready;
    if (core->m_axi_rvalid && core->m_axi_rready) beats_left--, reading += 4;
    if (core->m_axi_arvalid && core->m_axi_arready) beats_left = core->m_axi_arlen + 1, reading = core->m_axi_araddr;
    if (core->m_axi_wvalid && core->m_axi_wready) {
        for (int byte = 0; byte < 4; byte++)
            if (ignores_strobes || core->m_axi_wstrb >> byte & 1) at(writing)[byte] = core->m_axi_wdata >> 8 * byte;
        writing += 4, answers = core->m_axi_wlast, is_writing = !answers;
    }
    if (core->m_axi_awvalid && core->m_axi_awready) is_writing = true, writing = core->m_axi_awaddr;
    core->clk = 1, core->eval();
    core->m_axi_bvalid = answers;
}

// Raises our side of a handshake, and lowers it after the edge that completes it.
static void shake(CData &ours, CData &theirs) {
    for (ours = 1; !theirs;) tick();
    tick();
    ours = 0;
}

static int bus_read(void *, uint32_t offset, uint32_t *word) {
    core->s_axil_araddr = offset;
    shake(core->s_axil_arvalid, core->s_axil_arready);
    while (!core->s_axil_rvalid) tick();
    *word = core->s_axil_rdata;
    const int response = core->s_axil_rresp;
    shake(core->s_axil_rready, core->s_axil_rvalid);
    return response;
}

static int bus_write(void *, uint32_t offset, uint32_t word) {
    core->s_axil_awaddr = offset, core->s_axil_wdata = word, core->s_axil_wstrb = 0xF;
    shake(core->s_axil_awvalid, core->s_axil_awready);
    shake(core->s_axil_wvalid, core->s_axil_wready);
    while (!core->s_axil_bvalid) tick();
    const int response = core->s_axil_bresp;
    shake(core->s_axil_bready, core->s_axil_bvalid);
    return response;
}

static void power_up() {
    core = new Vtop;
    core->rst = 1;
    for (int cycle = 0; cycle < 4; cycle++) tick();
    core->rst = 0;
}
