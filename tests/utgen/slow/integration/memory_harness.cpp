// Follows the driver of `delta`, a core with external memory, on a bus of registers alone. The memory is here:
// it has 32 bits, and takes one burst at a time each way. Each argument after the image's file is a step.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "Vtop.h"

static Vtop *core;
static uint8_t memory[1 << 20];
static bool reads_fail, writes_fail;

static uint8_t *at(uint64_t address) { return memory + address % sizeof memory; }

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
            if (core->m_axi_wstrb >> byte & 1) at(writing)[byte] = core->m_axi_wdata >> 8 * byte;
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

static delta_bus bus = {nullptr, bus_read, bus_write, nullptr, nullptr};

// A step is an address for the base, or else a decode of the ids 0, 1 and 2, perhaps on a failing memory.
static delta_result run(const char *step) {
#ifdef DELTA_GENERAL
    // "+FILE" copies another image to 0x80000, and "use" prints what the driver finds there.
    static delta_model model;
    if (*step == '+') return std::ifstream(step + 1, std::ios::binary).read((char *)at(0x80000), 0x80000), DELTA_OK;
    if (!strcmp(step, "use")) {
        const delta_result used = delta_use_image(&bus, 0x80000, at(0x80000), &model);
        if (used == DELTA_OK)
            printf("%u %u %u %d%d %u %u ", model.vocabulary, model.max_input, model.max_tokens, delta_is_end(&model, 3),
                   delta_is_end(&model, 4), unsigned(model.image_bytes), unsigned(model.memory_bytes));
        return used;
    }
#endif
    if (*step == '0') return delta_set_base(&bus, strtoull(step, nullptr, 16));
    reads_fail = !strcmp(step, "failing reads"), writes_fail = !strcmp(step, "failing writes");
    const decltype(delta_token::id) ids[] = {0, 1, 2};
    delta_token tokens[DELTA_MAX_TOKENS];
    size_t count;
    const delta_result result = delta_decode(&bus, ids, 3, tokens, &count);
    for (size_t token = 0; token < count; token++) printf("%d %d ", tokens[token].id, tokens[token].probability);
    return result;
}

int main(int count, char **arguments) {
    std::ifstream(arguments[1], std::ios::binary).read((char *)at(0x8000), DELTA_IMAGE_BYTES);
    core = new Vtop;
    core->rst = 1;
    for (int cycle = 0; cycle < 4; cycle++) tick();
    core->rst = 0;
    printf("result %d\n", delta_probe(&bus));
    for (int step = 2; step < count; step++) printf("result %d\n", run(arguments[step]));
}
