/* Stands in for loader.c where a test loads hundreds of bundles: the "bundle" is loader.py's reply, in hex. */
#include <stdio.h>
#include <stdlib.h>

#include "tables.h"

void *tables_from_loader(const char *jwks, const char *hex, int mode, size_t *size) {
    unsigned char *data = malloc(*size = strlen(hex) / 2);
    for (size_t i = 0; i < *size; i++) data[i] = strtol((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16);
    return data;
}
