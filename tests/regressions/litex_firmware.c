/* Decodes one word with the shipped driver, waiting for the interrupt line, and prints the reply. */
#include "reverse.h"

extern void _start(void) __attribute__((naked, section(".start")));
void _start(void) { __asm__("li sp, %0; call main" ::"i"(STACK)); }

static void print(const char *text)
{
    while (*text)
        *(volatile uint32_t *)CONSOLE = (uint8_t)*text++;
}

static uint32_t pending_interrupts(void)
{
    uint32_t pending;
    __asm__ volatile("csrw 0xBC0, %1; csrr %0, 0xFC0" : "=r"(pending) : "r"(1u << INTERRUPT));
    return pending;
}

int main(void)
{
    static const uint16_t word[] = {WORD};
    const reverse_bus bus = reverse_mapped_bus(BASE);
    reverse_token tokens[REVERSE_MAX_TOKENS];
    size_t count = 0;

    if (reverse_probe(&bus) || reverse_interrupt(&bus, 1) || reverse_begin(&bus, word, sizeof word / sizeof *word))
        print("no core");
    else
        while (!pending_interrupts()) {}
    if (reverse_collect(&bus, tokens, &count) || pending_interrupts())
        print("no reply");
    for (size_t at = 0; at < count && !REVERSE_IS_END(tokens[at].id); at++)
        print(reverse_symbols[tokens[at].id]);
    print("\n");
    for (;;) {}
}
