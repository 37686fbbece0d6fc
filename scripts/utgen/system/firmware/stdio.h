/* LiteX's calibration reports through this, and needs no more of a C library. */
int printf(const char *format, ...);
