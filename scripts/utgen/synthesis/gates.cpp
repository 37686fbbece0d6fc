// A netlist that follows the RTL cycle by cycle, and adds up the energy of its changes.
//
// gates.aag   the netlist, in AIGER's text form: a literal is twice a variable, plus 1 for its inverse
// prices.txt  the joules of a change, for each variable
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

namespace {

using Pins = const uint32_t *;

bool bit(Pins pins, size_t index) { return pins[index / 32] >> index % 32 & 1; }

// Variables are numbered in this order: 0, the inputs, the latches, and the gates, each after what it reads.
class Netlist {
 public:
  Netlist() {
    std::ifstream netlist("gates.aag"), priced("prices.txt");
    std::string rest;
    size_t last, latch_count, output_count, gate_count, own;
    netlist >> rest >> last >> input_count >> latch_count >> output_count >> gate_count;
    nexts.resize(latch_count), latched.resize(latch_count), outputs.resize(output_count);
    gates.resize(gate_count), values.resize(last + 1), prices.resize(last + 1), readers.resize(last + 1);
    stale.resize((gate_count + 63) / 64);

    for (size_t input = 0; input < input_count; input++) netlist >> own;
    for (unsigned &next : nexts) std::getline(netlist >> own >> next, rest);
    for (unsigned &output : outputs) netlist >> output;
    for (unsigned gate = 0; gate < gate_count; gate++) {
      netlist >> own >> gates[gate].left >> gates[gate].right;
      readers[gates[gate].left / 2].push_back(gate);
      readers[gates[gate].right / 2].push_back(gate);
      make_stale(gate);
    }
    for (float &price : prices) priced >> price;
  }

  double cycle(Pins given, Pins expected, Pins matters) {
    joules = 0;
    size_t variable = 1;
    for (size_t input = 0; input < input_count; input++) set(variable++, bit(given, input));
    for (bool value : latched) set(variable++, value);
    for (size_t word = 0; word < stale.size(); word++)
      while (stale[word]) {
        const size_t gate = 64 * word + __builtin_ctzll(stale[word]);
        stale[word] &= stale[word] - 1;
        set(variable + gate, literal(gates[gate].left) & literal(gates[gate].right));
      }
    for (size_t output = 0; output < outputs.size(); output++)
      if (bit(matters, output) && literal(outputs[output]) != bit(expected, output)) {
        std::printf("Output %zu differs in cycle %zu\n", output, cycles);
        std::exit(1);
      }
    for (size_t latch = 0; latch < nexts.size(); latch++) latched[latch] = literal(nexts[latch]);
    cycles++;
    return joules;
  }

 private:
  struct Gate { unsigned left, right; };

  unsigned char literal(unsigned number) const { return values[number / 2] ^ number % 2; }

  void make_stale(unsigned gate) { stale[gate / 64] |= uint64_t{1} << gate % 64; }

  void set(size_t variable, unsigned char value) {
    if (values[variable] == value) return;
    values[variable] = value;
    joules += prices[variable];
    for (unsigned gate : readers[variable]) make_stale(gate);
  }

  size_t input_count, cycles = 0;
  double joules;
  std::vector<unsigned> nexts, outputs;
  std::vector<Gate> gates;
  std::vector<unsigned char> values, latched;
  std::vector<float> prices;
  std::vector<std::vector<unsigned>> readers;
  std::vector<uint64_t> stale;  // a bit for each gate whose input has changed, so that a long load costs little
};

}  // namespace

extern "C" double switch_gates(Pins given, Pins expected, Pins matters) {
  static Netlist netlist;
  return netlist.cycle(given, expected, matters);
}
