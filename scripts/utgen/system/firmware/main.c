/* Serves the host's commands, through the core's own driver. Each is answered at once, and may be repeated. */
#include <generated/mem.h>
#include <irq.h>
#include <libbase/crc.h>
#include <liblitedram/sdram.h>
#include <system.h>

#include "serial.h"
#include "utgen_core.h"

#define DRAM ((uint8_t *)MAIN_RAM_BASE)
#define MAILBOX ((struct mailbox *)MAIN_RAM_BASE)
#define OFFSET_MASK 0xFFFFCu /* of a register */

struct command {
    uint32_t tag, kind, arguments[2], crc;
};

struct answer {
    uint32_t tag, words[4], crc;
};

struct mailbox {
    __typeof__(((utgen_core_token *)0)->id) ids[UTGEN_CORE_MAX_INPUT];
    utgen_core_token tokens[UTGEN_CORE_MAX_TOKENS];
};
_Static_assert(sizeof(struct mailbox) <= MAILBOX_BYTES, "the context is too long for the mailbox");

static utgen_core_bus bus;
static volatile uint32_t label[2]; /* the host's name for the image in DRAM; 0 until one is whole */
static volatile utgen_core_result outcome = UTGEN_CORE_ABORTED;
static size_t token_count;
static uint32_t image_offset = MAILBOX_BYTES;
static uint32_t last_poke;

/* The core's is the only interrupt that is enabled. */
void isr(void)
{
    outcome = utgen_core_collect(&bus, MAILBOX->tokens, &token_count);
    if (outcome == UTGEN_CORE_WRONG_IMAGE) /* So the host will send it again. */
        label[0] = label[1] = 0;
}

static uint32_t core_register(uint32_t offset)
{
    uint32_t word;
    bus.read(bus.context, offset, &word);
    return word;
}

static struct answer words(uint32_t first, uint32_t second, uint32_t third, uint32_t fourth)
{
    return (struct answer){.words = {first, second, third, fourth}};
}

/* The core leaves the DRAM alone after this, and its interrupt is clear. */
static utgen_core_result stop(void)
{
    irq_setie(0);
    outcome = UTGEN_CORE_ABORTED;
    return utgen_core_abort(&bus);
}

/* A host begins with this. */
static struct answer identify(void)
{
    last_poke = 0;
    return words(core_register(UTGEN_CORE_FINGERPRINT_OFFSET), sizeof *MAILBOX->ids, label[0], label[1]);
}

/* Calibrates the DRAM, which forgets its contents. */
static struct answer prepare(void)
{
    stop();
    label[0] = label[1] = 0;
    sdram_init();
    return words(0, 0, 0, 0);
}

static void empty_caches(void)
{
    flush_cpu_dcache();
    flush_l2_cache();
}

/* The bytes follow the command in its frame, and the core sees them only once they have left the caches.
 * Gives the CRC of what the DRAM then holds. */
static struct answer write(uint32_t offset, uint32_t length)
{
    const bool is_whole = receive(DRAM + offset, length);
    empty_caches();
    return words(is_whole, crc32(DRAM + offset, length), 0, 0);
}

static struct answer set_label(uint32_t low, uint32_t high)
{
    label[0] = low, label[1] = high;
    return words(0, 0, 0, 0);
}

/* For a DRAM that holds several images. */
static struct answer move(uint32_t offset)
{
    image_offset = offset;
    return words(0, 0, 0, 0);
}

static utgen_core_result point_at_image(void)
{
#ifdef UTGEN_CORE_GENERAL
    static utgen_core_model model;
    return utgen_core_use_image(&bus, MAIN_RAM_BASE + image_offset, DRAM + image_offset, &model);
#else
    return utgen_core_set_base(&bus, MAIN_RAM_BASE + image_offset);
#endif
}

/* The request is the first `length` ids of the mailbox. */
static struct answer begin(uint32_t length, uint32_t token_limit)
{
    utgen_core_settings settings = UTGEN_CORE_DEFAULT_SETTINGS;
    settings.token_limit = token_limit;
    utgen_core_result result = stop();
    result = result ? result : utgen_core_probe(&bus);
    result = result ? result : point_at_image();
    result = result ? result : utgen_core_configure(&bus, &settings);
    result = result ? result : utgen_core_interrupt(&bus, 1);
    result = result ? result : utgen_core_begin(&bus, MAILBOX->ids, length);
    outcome = result ? result : UTGEN_CORE_BUSY;
    irq_setie(!result);
    return words(0, 0, 0, 0);
}

/* Whether the core is still at work, the driver's result, the tokens so far, and the cycles' low word. */
static struct answer poll(void)
{
    const utgen_core_result result = outcome;
    const bool has_reply = result == UTGEN_CORE_OK || result == UTGEN_CORE_SATURATED;
    const uint32_t tokens = has_reply ? token_count : core_register(UTGEN_CORE_TOKENS_OFFSET);
    return words(result == UTGEN_CORE_BUSY, result, tokens, core_register(UTGEN_CORE_CYCLES_OFFSET));
}

static struct answer fetch(uint32_t index)
{
    const utgen_core_token *token = &MAILBOX->tokens[index];
    return words(outcome, token->id, token->probability, token->steps);
}

static struct answer count(void)
{
    uint64_t cycles = 0;
    const utgen_core_result result = utgen_core_cycles(&bus, &cycles);
    return words(result, (uint32_t)cycles, (uint32_t)(cycles >> 32), 0);
}

/* With `peek` and `poke`, a host drives the core itself. */
static struct answer peek(uint32_t offset)
{
    return words(core_register(offset & OFFSET_MASK), 0, 0, 0);
}

/* Above the offset is a number that changes with each write, so one that is repeated is done once. */
static struct answer poke(uint32_t numbered_offset, uint32_t word)
{
    irq_setie(0);
    if (numbered_offset != last_poke)
        bus.write(bus.context, numbered_offset & OFFSET_MASK, word);
    last_poke = numbered_offset;
    return words(0, 0, 0, 0);
}

static struct answer read(uint32_t offset)
{
    const volatile uint32_t *found = (const volatile uint32_t *)(DRAM + offset);
    empty_caches();
    return words(found[0], found[1], found[2], found[3]);
}

static struct answer serve(uint32_t kind, const uint32_t *arguments)
{
    switch (kind) {
    case COMMAND_PREPARE: return prepare();
    case COMMAND_WRITE: return write(arguments[0], arguments[1]);
    case COMMAND_LABEL: return set_label(arguments[0], arguments[1]);
    case COMMAND_BEGIN: return begin(arguments[0], arguments[1]);
    case COMMAND_POLL: return poll();
    case COMMAND_FETCH: return fetch(arguments[0]);
    case COMMAND_COUNT: return count();
    case COMMAND_MOVE: return move(arguments[0]);
    case COMMAND_PEEK: return peek(arguments[0]);
    case COMMAND_POKE: return poke(arguments[0], arguments[1]);
    case COMMAND_READ: return read(arguments[0]);
    default: return identify();
    }
}

int main(void)
{
    bus = utgen_core_mapped_bus(UTGEN_CORE_BASE);
    irq_setmask(1 << UTGEN_CORE_INTERRUPT);
    for (;; skip_rest_of_frame()) {
        struct command command;
        if (!receive(&command, sizeof command) || command.crc != crc32((void *)&command, sizeof command - 4))
            continue;
        struct answer answer = serve(command.kind, command.arguments);
        answer.tag = command.tag;
        answer.crc = crc32((void *)&answer, sizeof answer - 4);
        send_boundary();
        send(&answer, sizeof answer);
        send_boundary();
    }
}
