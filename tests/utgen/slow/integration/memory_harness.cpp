// Follows the driver of `delta` and memory_buses.cpp. Each argument after the image's file is a step.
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
    power_up();
    printf("result %d\n", delta_probe(&bus));
    for (int step = 2; step < count; step++) printf("result %d\n", run(arguments[step]));
}
