/* Frames on the serial line. As in SLIP, one byte stands only between frames, so no fault outlasts its frame. */
#include <stdbool.h>
#include <stddef.h>

/* Whether `count` bytes came before the frame's end. */
bool receive(void *bytes, size_t count);
void skip_rest_of_frame(void);

void send(const void *bytes, size_t count);
void send_boundary(void);
