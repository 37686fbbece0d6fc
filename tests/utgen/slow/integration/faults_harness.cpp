// Runs the driver of the core `gamma`, whose text comes before this, over buses that misbehave. The first
// argument says what carries the streams: `wires`, `queues` (which drop tuser) or `registers`. The second
// names a trial, and the others are the ids of two words. Prints each distinct outcome once.
#include <cstdio>
#include <deque>
#include <set>
#include <string>
#include <vector>

#include "Vtop.h"

struct Beat {
    uint64_t data;
    int user, last;
    bool operator==(const Beat &other) const { return data == other.data && user == other.user && last == other.last; }
};

static Vtop *core;
static std::string carrier;
static std::deque<Beat> requests, replies;
static bool receiving, stalled, core_is_silent;
static Beat stalled_beat;
static long calls, failing_call = -1, outage = 1;
static bool fails_late;  // The transfer happens, and is reported to have failed.
static std::set<std::string> outcomes;

static void tick() {
    core->s_axis_tvalid = !requests.empty() && !core_is_silent;
    if (!requests.empty()) core->s_axis_tdata = requests[0].data, core->s_axis_tlast = requests[0].last;
    core->m_axis_tready = carrier == "queues" ? replies.size() < 3 : receiving;
    core->clk = 0, core->eval();
    const Beat beat = {core->m_axis_tdata, core->m_axis_tuser, core->m_axis_tlast};
    if (stalled && !(core->m_axis_tvalid && beat == stalled_beat)) outcomes.insert("a stalled beat changed");
    stalled = !core->rst && core->m_axis_tvalid && !core->m_axis_tready, stalled_beat = beat;
    if (!core->rst && core->m_axis_tvalid && core->m_axis_tready) replies.push_back(beat);
    if (!core->rst && core->s_axis_tvalid && core->s_axis_tready) requests.pop_front();
    core->clk = 1, core->eval();
}

template <typename Done> static void run_until(Done done) {
    for (long cycles = 0; !done(); cycles++, tick())
        if (cycles == 100000) puts("hangs"), exit(0);
}

template <typename Transfer> static int call(Transfer transfer) {
    const bool fails = failing_call >= 0 && calls >= failing_call && calls < failing_call + outage;
    calls++;
    if (fails && !fails_late) return 1;
    if (transfer()) outcomes.insert("SLVERR");
    return fails;
}

static void shake(CData &ours, CData &theirs) {
    ours = 1;
    run_until([&] { return theirs; });
    tick();
    ours = 0;
}

static int bus_read(void *, uint32_t offset, uint32_t *word) {
    return call([&] {
        core->s_axil_araddr = offset;
        shake(core->s_axil_arvalid, core->s_axil_arready), shake(core->s_axil_rready, core->s_axil_rvalid);
        return *word = core->s_axil_rdata, core->s_axil_rresp;
    });
}

static int bus_write(void *, uint32_t offset, uint32_t word) {
    return call([&] {
        core->s_axil_awaddr = offset, core->s_axil_wdata = word, core->s_axil_wstrb = 0xF;
        shake(core->s_axil_awvalid, core->s_axil_awready), shake(core->s_axil_wvalid, core->s_axil_wready);
        shake(core->s_axil_bready, core->s_axil_bvalid);
        return core->s_axil_bresp;
    });
}

template <typename Id> static int bus_send(void *, Id tdata, int tlast) {
    return call([&] {
        requests.push_back({tdata, 0, tlast});
        if (carrier == "wires") run_until([] { return requests.empty(); });
        return 0;
    });
}

template <typename Data> static int bus_receive(void *, Data *tdata, uint8_t *tuser, int *tlast) {
    return call([&] {
        receiving = true;
        run_until([] { return !replies.empty(); });
        receiving = false;
        *tdata = replies[0].data, *tuser = carrier == "queues" ? 0 : replies[0].user, *tlast = replies[0].last;
        replies.pop_front();
        return 0;
    });
}

static gamma_bus bus = {nullptr, bus_read, bus_write, bus_send, bus_receive};
static gamma_token tokens[GAMMA_MAX_TOKENS];
static size_t count;

using Word = std::vector<decltype(gamma_token::id)>;

static std::string said(gamma_result result) {
    std::string text = "result " + std::to_string(result);
    for (size_t at = 0; at < count; at++)
        for (long number : {long(tokens[at].id), long(tokens[at].probability), long(tokens[at].steps)})
            text += " " + std::to_string(number);
    return text;
}

static std::string decode(const Word &word) { return said(gamma_decode(&bus, word.data(), word.size(), tokens, &count)); }

// Each transfer of the first word fails in turn, alone or with those that the driver would recover by.
static void fail_each_transfer(const Word &first, const Word &second) {
    for (long at = 0, total = 1; at < total; at++)
        for (int kind = 0; kind < 4; kind++) {
            calls = 0, failing_call = -1;
            if (at + kind == 0) decode(first), total = calls, calls = 0;
            failing_call = at, fails_late = kind & 1, outage = kind & 2 ? 1000 : 1;
            const std::string outcome = decode(first);
            if (calls > at) outcomes.insert("first: " + outcome);
            failing_call = -1;
            outcomes.insert("second: " + decode(second));
        }
}

// With no driver: an abort at each cycle of a request whose beats come slowly, and whose reply is taken late.
static void abort_at_each_cycle(const Word &first, const Word &second) {
    for (bool over = false; !over;) {
        static int delay;
        size_t sent = 0;
        auto feed = [&] { requests.push_back({first[sent], 0, sent + 1 == first.size()}), sent++; };
        feed();
        for (int cycle = 0; cycle < delay; cycle++, tick()) {
            receiving = cycle % 64 == 0;
            if (cycle % 16 == 15 && sent < first.size()) feed();
        }
        delay++, receiving = false;
        over = !replies.empty() && replies.back().last;
        bus_write(nullptr, GAMMA_ABORT_OFFSET, GAMMA_ABORT_NOW_MASK);
        for (int cycle = 0; cycle < delay % 13; cycle++) tick();
        while (sent < first.size()) feed();
        for (size_t at = 0; at < second.size(); at++) requests.push_back({second[at], 0, at + 1 == second.size()});

        receiving = true;
        run_until([] { return !replies.empty() && replies.back().last; });
        outcomes.insert(replies.back().user ? "first: whole" : "first: ends in the error beat");
        replies.clear();
        run_until([] { return !replies.empty() && replies.back().last; });
        count = 0;
        for (const Beat &beat : replies)
            tokens[count++] = {uint16_t(beat.data), uint16_t(beat.data >> 16), uint8_t(beat.user)};
        outcomes.insert("second: " + said(GAMMA_OK));
        replies.clear();
    }
}

// Others have filled the core with requests, and left their replies untaken.
static void decode_after_a_crowd(const Word &first, const Word &second) {
    for (int delay : {0, 300, 20000}) {
        for (int request = 0; request < GAMMA_MAX_REQUESTS; request++)
            for (size_t at = 0; at < first.size(); at++) requests.push_back({first[at], 0, at + 1 == first.size()});
        run_until([] { return requests.empty(); });
        for (int cycle = 0; cycle < delay; cycle++) tick();
        outcomes.insert("second: " + decode(second));
    }
}

static void wait_for_the_interrupt(const Word &first) {
    gamma_interrupt(&bus, 1);
    gamma_begin(&bus, first.data(), first.size());
    outcomes.insert("early: " + said(gamma_collect(&bus, tokens, &count)));
    run_until([] { return core->irq; });
    outcomes.insert("first: " + said(gamma_collect(&bus, tokens, &count)));
    if (core->irq) outcomes.insert("irq stays");
    gamma_abort(&bus);
    outcomes.insert("after an abort: " + said(gamma_collect(&bus, tokens, &count)));
}

static Word word_of(const char *text) {
    Word word;
    for (char *rest; *text; text = rest) word.push_back(strtol(text, &rest, 10));
    return word;
}

int main(int, char **arguments) {
    carrier = arguments[1];
    const std::string trial = arguments[2];
    const Word first = word_of(arguments[3]), second = word_of(arguments[4]);
    if (carrier == "registers") bus.send = nullptr, bus.receive = nullptr;
    core = new Vtop;
    core->rst = 1;
    for (int cycle = 0; cycle < 4; cycle++) tick();
    core->rst = 0;
    outcomes.insert("probe: " + said(gamma_probe(&bus)));

    if (trial == "plain") outcomes.insert("first: " + decode(first));
    if (trial == "faults") fail_each_transfer(first, second);
    if (trial == "aborts") abort_at_each_cycle(first, second);
    if (trial == "crowd") decode_after_a_crowd(first, second);
    if (trial == "interrupt") wait_for_the_interrupt(first);
    if (trial == "silence") {
        core_is_silent = true;
        outcomes.insert("first: " + decode(first));
        core_is_silent = false, requests.clear();
        outcomes.insert("second: " + decode(second));
    }
    for (const std::string &outcome : outcomes) puts(outcome.c_str());
}
