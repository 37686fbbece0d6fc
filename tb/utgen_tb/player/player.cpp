// Plays commands to a core's harness, from the file that its second argument names or else from standard input.
// Its first argument is the most cycles to wait for anything. A read, and from standard input any
// command, is answered with "= WORD".
//
//   w ADDRESS WORD   writes a register
//   r ADDRESS 0      reads one
//   b DATA LAST      sends a beat
//   t CYCLES 0       runs until a reply's beat leaves, or for so many cycles; answers with those that it ran
//   e 0 0            runs until a reply ends
//
// Whenever a beat leaves, it prints "beat DATA USER LAST".
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

#include "Vtop.h"

class Player {
  public:
    explicit Player(uint64_t patience) : patience_(patience) {
#ifdef MEMORY_LATENCY
        core_.memory_latency = MEMORY_LATENCY;
#endif
        core_.rst = 1;
        for (int cycle = 0; cycle < 4; cycle++) until([] { return true; });
        core_.rst = 0;
        core_.m_axis_tready = core_.s_axil_bready = core_.s_axil_rready = 1;
    }

    void write(uint32_t address, uint32_t word) {
        core_.s_axil_awaddr = address;
        core_.s_axil_wdata = word;
        core_.s_axil_wstrb = 0xF;
        bool has_address = true, has_word = true;
        until([&] {
            core_.s_axil_awvalid = has_address;
            core_.s_axil_wvalid = has_word;
            core_.eval();
            has_address &= !core_.s_axil_awready;
            has_word &= !core_.s_axil_wready;
            if (core_.s_axil_bvalid && core_.s_axil_bresp) give_up("the core refused a write to a register");
            return core_.s_axil_bvalid;
        });
    }

    uint32_t read(uint32_t address) {
        core_.s_axil_araddr = address;
        bool has_address = true;
        uint32_t word = 0;
        until([&] {
            core_.s_axil_arvalid = has_address;
            core_.eval();
            has_address &= !core_.s_axil_arready;
            if (core_.s_axil_rvalid && core_.s_axil_rresp) give_up("the core refused a read of a register");
            word = core_.s_axil_rdata;
            return core_.s_axil_rvalid;
        });
        return word;
    }

    void send(uint32_t data, bool last) {
        core_.s_axis_tvalid = 1;
        core_.s_axis_tdata = data;
        core_.s_axis_tlast = last;
        until([&] { return core_.s_axis_tready; });
        core_.s_axis_tvalid = 0;
    }

    uint32_t run(uint32_t most) {
        uint32_t cycles = 0;
        until([&] { return ++cycles >= most || core_.m_axis_tvalid; });
        return cycles;
    }

    void finish() {
        until([&] { return core_.m_axis_tvalid && core_.m_axis_tlast; });
    }

  private:
    // Turns the clock, up to and with the first rising edge before which `holds`.
    template <typename Condition>
    void until(Condition holds) {
        for (uint64_t waited = 0; waited < patience_; waited++) {
            core_.clk = 0;
            core_.eval();
            bool held = holds();
            if (core_.m_axis_tvalid && core_.m_axis_tready)
                std::printf("beat %" PRIu64 " %u %u\n", uint64_t{core_.m_axis_tdata}, unsigned{core_.m_axis_tuser},
                            unsigned{core_.m_axis_tlast});
            core_.clk = 1;
            core_.eval();
            if (held) return;
        }
        give_up("the core hangs");
    }

    [[noreturn]] static void give_up(const char *cause) {
        std::printf("fault %s\n", cause);
        std::exit(0);
    }

    Vtop core_;
    uint64_t patience_;
};

int main(int count, char **arguments) {
    Player player(std::strtoull(arguments[1], nullptr, 10));
    FILE *script = count > 2 ? std::fopen(arguments[2], "r") : stdin;
    char command;
    for (uint32_t first, second; std::fscanf(script, " %c %" SCNu32 " %" SCNu32, &command, &first, &second) == 3;) {
        uint32_t answer = 0;
        switch (command) {
        case 'w': player.write(first, second); break;
        case 'r': answer = player.read(first); break;
        case 'b': player.send(first, second); break;
        case 't': answer = player.run(first); break;
        default: player.finish();
        }
        if (script == stdin || command == 'r') std::printf("= %" PRIu32 "\n", answer);
        if (script == stdin || command == 'e') std::fflush(stdout);
    }
}
