// Plays the commands of script.txt to a core's harness. Its argument is the most cycles to wait for anything.
//
//   w ADDRESS WORD   writes a register
//   b DATA LAST      sends a beat; after the last, prints "reply" and each beat's data and user bits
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
        core_.m_axis_tready = core_.s_axil_bready = 1;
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

    void send(uint32_t data, bool last) {
        core_.s_axis_tvalid = 1;
        core_.s_axis_tdata = data;
        core_.s_axis_tlast = last;
        until([&] { return core_.s_axis_tready; });
        core_.s_axis_tvalid = 0;
    }

    void receive() {
        std::printf("reply");
        until([&] {
            if (!core_.m_axis_tvalid) return false;
            std::printf(" %" PRIu64 " %u", uint64_t{core_.m_axis_tdata}, unsigned{core_.m_axis_tuser});
            return core_.m_axis_tlast != 0;
        });
        std::printf("\n");
        std::fflush(stdout);
    }

  private:
    // Turns the clock, up to and with the first rising edge before which `holds`.
    template <typename Condition>
    void until(Condition holds) {
        for (uint64_t waited = 0; waited < patience_; waited++) {
            core_.clk = 0;
            core_.eval();
            bool held = holds();
            core_.clk = 1;
            core_.eval();
            if (held) return;
        }
        give_up("the core hangs");
    }

    [[noreturn]] static void give_up(const char *cause) {
        std::printf("\nfault %s\n", cause);
        std::exit(0);
    }

    Vtop core_;
    uint64_t patience_;
};

int main(int, char **arguments) {
    Player player(std::strtoull(arguments[1], nullptr, 10));
    FILE *script = std::fopen("script.txt", "r");
    char command;
    for (uint32_t first, second; std::fscanf(script, " %c %" SCNu32 " %" SCNu32, &command, &first, &second) == 3;) {
        if (command == 'w') {
            player.write(first, second);
        } else {
            player.send(first, second);
            if (second) player.receive();
        }
    }
}
