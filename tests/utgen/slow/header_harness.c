/* Gives the driver each header on standard input, and prints its result. The bus takes any write. */
#include <stdio.h>

#include "utgen_core.c"

static int take(void *context, uint32_t offset, uint32_t word)
{
    return 0;
}

int main(void)
{
    utgen_core_bus bus = {NULL, NULL, take, NULL, NULL, NULL};
    utgen_core_model model;
    uint8_t header[UTGEN_CORE_HEADER_BYTES];
    while (fread(header, sizeof header, 1, stdin)) {
        const utgen_core_result result = utgen_core_use_image(&bus, 0, header, &model);
        puts(result == UTGEN_CORE_OK ? "ok" : result == UTGEN_CORE_WRONG_IMAGE ? "wrong" : "other");
    }
    return 0;
}
