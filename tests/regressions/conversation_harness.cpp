// Follows the driver of `delta` and memory_buses.cpp. The argument is the image's file. It prints a line for each reply.
static const delta_bus bus = {nullptr, bus_read, bus_write, nullptr, nullptr};
static delta_token tokens[DELTA_MAX_TOKENS];
static size_t count;

static void show(delta_result result) {
    printf("%d", result);
    for (size_t at = 0; at < count; at++) printf(" %d", tokens[at].id);
    printf("\n");
}

static void wait_for_irq() {
    while (!core->irq) tick();
}

int main(int, char **arguments) {
    std::ifstream(arguments[1], std::ios::binary).read((char *)at(0), DELTA_IMAGE_BYTES);
    power_up();
    delta_settings settings = DELTA_DEFAULT_SETTINGS;
    settings.inverse_temperature = 64, settings.top_k = 4;
    delta_configure(&bus, &settings);
    const uint16_t ids[] = {1, 2};
    delta_result result;

    show(delta_decode(&bus, ids, 2, tokens, &count));

    delta_interrupt(&bus, 1), delta_begin(&bus, ids, 2);
    do wait_for_irq(); while ((result = delta_collect(&bus, tokens, &count)) == DELTA_BUSY);
    show(result);

    delta_interrupt_for_tokens(&bus), delta_begin(&bus, ids, 2);
    size_t wakes = count = 0;
    do {
        wait_for_irq(), wakes++;
        while ((result = delta_next(&bus, &tokens[count], &count)) == DELTA_OK) {}
    } while (result == DELTA_BUSY);
    show(result);

    uint32_t held;
    delta_held(&bus, &held);
    printf("%zu %u\n", wakes, held);
    for (const uint32_t keep : {held + 1, 5u}) {
        settings.keep = keep, settings.token_limit = 4;
        delta_configure(&bus, &settings);
        show(delta_decode(&bus, ids, 2, tokens, &count));
    }
}
