#include "serial.h"

#include <generated/csr.h>
#include <stdarg.h>
#include <stdio.h>

enum { BOUNDARY = 0xC0, ESCAPE = 0xDB, ESCAPED_BOUNDARY = 0xDC, ESCAPED_ESCAPE = 0xDD };
enum { BYTE_TAKEN = 2 }; /* the UART's event that moves its queue on */

static bool within_frame;

static uint8_t get(void)
{
    while (uart_rxempty_read()) {}
    const uint8_t byte = uart_rxtx_read();
    uart_ev_pending_write(BYTE_TAKEN);
    within_frame = byte != BOUNDARY;
    return byte;
}

static void put(uint8_t byte)
{
    while (uart_txfull_read()) {}
    uart_rxtx_write(byte);
}

bool receive(void *bytes, size_t count)
{
    for (uint8_t *next = bytes; count > 0; count--) {
        uint8_t byte = get();
        if (byte == ESCAPE)
            byte = get() == ESCAPED_BOUNDARY ? BOUNDARY : ESCAPE;
        if (!within_frame)
            return false;
        *next++ = byte;
    }
    return true;
}

void skip_rest_of_frame(void)
{
    while (within_frame)
        get();
}

void send(const void *bytes, size_t count)
{
    for (const uint8_t *next = bytes; count > 0; count--) {
        uint8_t byte = *next++;
        if (byte == BOUNDARY || byte == ESCAPE) {
            put(ESCAPE);
            byte = byte == BOUNDARY ? ESCAPED_BOUNDARY : ESCAPED_ESCAPE;
        }
        put(byte);
    }
}

void send_boundary(void)
{
    put(BOUNDARY);
}

static void put_number(unsigned number, unsigned base)
{
    if (number >= base)
        put_number(number / base, base);
    put("0123456789abcdef"[number % base]);
}

/* Only %d and %x, with no padding. */
int printf(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    for (; *format; format++) {
        if (*format != '%') {
            put(*format);
            continue;
        }
        while (*format != 'd' && *format != 'x')
            format++;
        const int number = va_arg(arguments, int);
        const bool negative = *format == 'd' && number < 0;
        if (negative)
            put('-');
        put_number(negative ? -number : number, *format == 'd' ? 10 : 16);
    }
    va_end(arguments);
    return 0;
}
