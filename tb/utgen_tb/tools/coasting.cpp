// cocotb's main program, for a top module that has an output `coast`.
//
// While `coast` is high nothing at the ports concerns the bench, so `clk` is turned here, with no simulated time
// passing. Going through cocotb's callbacks would take five times as long as the design itself.
#include "Vtop.h"

struct Coasting : Vtop {
    using Vtop::Vtop;

    void eval_step() {
        Vtop::eval_step();
        while (coast && !clk) {
            clk = 1;
            Vtop::eval_step();
            clk = 0;
            Vtop::eval_step();
        }
    }
};

#define Vtop Coasting
#include "cocotb_main.cpp"
#undef Vtop
