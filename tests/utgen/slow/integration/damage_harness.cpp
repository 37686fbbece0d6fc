// Sends one request for each image in a file, with no reset between them, and prints its reply and `fault`.
// Then it prints the words that the first request read. The memory has 32 bits and takes one burst at a time.
// It is slow to give any word below DATA, where the checksums are, so that a token could overtake them.
//
// Arguments: the file, the bytes of an image, DATA, and the request's ids.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <set>

#include "Vtop.h"

static Vtop *core;
static uint8_t memory[1 << 17];
static uint64_t data_start;
static std::set<uint64_t> words_read;

static void tick() {
    static uint64_t reading, writing;
    static int beats_left, pause;
    static bool is_writing;
    pause -= pause > 0;
    core->m_axi_arready = !beats_left, core->m_axi_rvalid = beats_left && !pause, core->m_axi_rlast = beats_left == 1;
    memcpy(&core->m_axi_rdata, memory + reading, 4);
    core->m_axi_awready = !is_writing && !core->m_axi_bvalid, core->m_axi_wready = is_writing;
    core->clk = 0, core->eval();

    bool answers = core->m_axi_bvalid && !core->m_axi_bready;
    if (core->m_axi_rvalid && core->m_axi_rready) words_read.insert(reading / 4), beats_left--, reading += 4;
    if (core->m_axi_arvalid && core->m_axi_arready) {
        beats_left = core->m_axi_arlen + 1, reading = core->m_axi_araddr;
        pause = reading < data_start && rand() % 8 == 0 ? 100 : 0;
    }
    if (core->m_axi_wvalid && core->m_axi_wready) {
        for (int byte = 0; byte < 4; byte++)
            if (core->m_axi_wstrb >> byte & 1) memory[writing + byte] = core->m_axi_wdata >> 8 * byte;
        writing += 4, answers = core->m_axi_wlast, is_writing = !answers;
    }
    if (core->m_axi_awvalid && core->m_axi_awready) is_writing = true, writing = core->m_axi_awaddr;
    core->clk = 1, core->eval();
    core->m_axi_bvalid = answers;
}

// Raises our side of a handshake, and lowers it after the edge that completes it.
static void shake(CData &ours, CData &theirs) {
    for (ours = 1, core->eval(); !theirs;) tick();
    tick();
    ours = 0;
}

static uint32_t read_register(uint32_t offset) {
    core->s_axil_araddr = offset;
    shake(core->s_axil_arvalid, core->s_axil_arready);
    while (!core->s_axil_rvalid) tick();
    const uint32_t word = core->s_axil_rdata;
    shake(core->s_axil_rready, core->s_axil_rvalid);
    return word;
}

static void exchange(char **ids, int count) {
    for (int id = 0; id < count; id++) {
        core->s_axis_tdata = atoi(ids[id]), core->s_axis_tlast = id == count - 1;
        shake(core->s_axis_tvalid, core->s_axis_tready);
    }
    core->m_axis_tready = 1;
    for (int cycle = 0, last = 0; !last; cycle++, tick()) {
        if (cycle > 1000000) puts("The core hangs"), exit(1);
        if (core->m_axis_tvalid) printf("%u/%d ", core->m_axis_tdata, core->m_axis_tuser), last = core->m_axis_tlast;
    }
    while (read_register(STATUS) & BUSY) continue;
    printf("%u\n", read_register(FAULT));
}

int main(int count, char **arguments) {
    std::ifstream images(arguments[1], std::ios::binary);
    std::set<uint64_t> first_read;
    data_start = atoi(arguments[3]);
    core = new Vtop;
    core->rst = 1;
    for (int cycle = 0; cycle < 4; cycle++) tick();
    core->rst = 0;
    while (images.read((char *)memory, atoi(arguments[2]))) {
        exchange(arguments + 4, count - 4);
        if (first_read.empty()) first_read = words_read;
        words_read.clear();
    }
    for (const uint64_t word : first_read) printf("%llu ", (unsigned long long)word);
}
