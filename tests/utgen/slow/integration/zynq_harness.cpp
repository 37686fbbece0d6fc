// Follows memory_buses.cpp. The memory is the file in the first argument, and the second has the address bits that are
// stuck. With a third, the strobes are lost. Each line of input is an offset to read, or one and a word to write.
#include <fcntl.h>
#include <sys/mman.h>

int main(int count, char **arguments) {
    memory = (uint8_t *)mmap(nullptr, sizeof own_memory, PROT_READ | PROT_WRITE, MAP_SHARED, open(arguments[1], O_RDWR), 0);
    stuck_low = atoi(arguments[2]), ignores_strobes = count > 3;
    power_up();
    char line[64];
    while (fgets(line, sizeof line, stdin)) {
        uint32_t offset, word;
        const bool writes = sscanf(line, "%u %u", &offset, &word) == 2;
        const int response = writes ? bus_write(nullptr, offset, word) : bus_read(nullptr, offset, &word);
        for (int cycle = 0; cycle < 500; cycle++) tick(); // A processor is slow.
        printf("%d %u\n", response, word);
        fflush(stdout);
    }
}
