// Clocks the SoC and works its serial pins, for `simulation.py`. The SoC runs only while that waits for it.
// It asks with three words: a count of bytes, which follow; a byte to stop at; and the most cycles to run.
// It is answered with a count, and the bytes that the SoC has sent.
#include <cstdint>
#include <cstdio>
#include <deque>
#include <vector>

#include "Vtop.h"

// Each byte is a start bit, eight bits and a stop bit, and the next follows at once.
class Sender {
    std::deque<bool> bits;
    int elapsed = 0;

public:
    void queue(uint8_t byte) {
        for (int bit = 0; bit < 10; bit++) bits.push_back((0x200 | byte << 1) >> bit & 1);
    }
    bool level() {
        if (bits.empty()) return true;
        const bool bit = bits.front();
        if (++elapsed == CYCLES_A_BIT) elapsed = 0, bits.pop_front();
        return bit;
    }
};

class Receiver {
    int elapsed = -1, bits = 0;

public:
    // The byte that this level completes, or -1. Each bit is sampled in its middle.
    int sample(bool level) {
        if (elapsed < 0 && level) return -1;
        if (++elapsed % CYCLES_A_BIT != CYCLES_A_BIT / 2) return -1;
        bits = bits >> 1 | level << 9;
        if (elapsed / CYCLES_A_BIT < 9) return -1;
        elapsed = -1;
        return level ? bits >> 1 & 0xFF : -1;
    }
};

int main() {
    Vtop soc;
    Sender sender;
    Receiver receiver;
    const auto tick = [&] {
        soc.clk100 = 0, soc.eval();
        soc.clk100 = 1, soc.eval();
    };
    soc.rst_n = 0, soc.serial_rx = 1, tick();
    soc.rst_n = 1;
    for (int cycle = 0; cycle < CYCLES_A_BIT; cycle++) tick();

    struct { uint32_t count, last, cycles; } asked;
    while (fread(&asked, sizeof asked, 1, stdin)) {
        while (asked.count--) sender.queue(getchar());
        std::vector<uint8_t> heard;
        while (asked.cycles-- && (heard.empty() || heard.back() != asked.last)) {
            soc.serial_rx = sender.level();
            tick();
            if (const int byte = receiver.sample(soc.serial_tx); byte >= 0) heard.push_back(byte);
        }
        const uint32_t count = heard.size();
        fwrite(&count, sizeof count, 1, stdout);
        fwrite(heard.data(), 1, count, stdout);
        fflush(stdout);
    }
}
