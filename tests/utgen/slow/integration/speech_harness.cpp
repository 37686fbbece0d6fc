// Follows the driver of `delta` and memory_buses.cpp. After the image's file, each argument is a request's numbers.
#include <sstream>
#include <vector>

static delta_bus bus = {nullptr, bus_read, bus_write, nullptr, nullptr};

static delta_result run(const char *numbers) {
    std::istringstream text(numbers);
    delta_token tokens[DELTA_MAX_TOKENS];
    size_t count;
#ifdef DELTA_BANDS
    uint32_t language;
    std::vector<int16_t> frames;
    text >> language;
    for (int16_t band; text >> band;) frames.push_back(band);
    const delta_result result = delta_transcribe(&bus, language, frames.data(), frames.size(), tokens, &count);
    for (size_t token = 0; token < count; token++) printf("%d ", tokens[token].id);
#else
    std::vector<decltype(delta_token::id)> ids;
    for (int id; text >> id;) ids.push_back(id);
    int32_t vector[DELTA_VECTOR_LENGTH];
    delta_result result = delta_decode(&bus, ids.data(), ids.size(), tokens, &count);
    if (result == DELTA_OK && (result = delta_vector(&bus, vector, DELTA_VECTOR_LENGTH)) == DELTA_OK)
        for (const int32_t element : vector) printf("%.17g ", element * DELTA_VECTOR_SCALE);
#endif
    return result;
}

int main(int count, char **arguments) {
    std::ifstream(arguments[1], std::ios::binary).read((char *)at(0x8000), DELTA_IMAGE_BYTES);
    power_up();
    if (delta_probe(&bus) != DELTA_OK || delta_set_base(&bus, 0x8000) != DELTA_OK) return 1;
    for (int request = 2; request < count; request++) printf("%d\n", run(arguments[request]));
}
