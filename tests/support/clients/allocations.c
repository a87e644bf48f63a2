/* usage: allocations LIBRARY BUNDLE_TEXT. Prints how often glibc's allocator is called during evaluations, the
 * first of a new thread included. */
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>

#include "veribiota_checks.h"

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
static _Thread_local volatile long calls;
void *malloc(size_t size) { return calls++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return calls++, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return calls++, __libc_realloc(old, size); }

static void *evaluate(void *library) {
    int (*eval)(const VeribiotaSnapshot *, VeribiotaOutcome *) = dlsym(library, "veribiota_checks_eval");
    double rows[][3] = {{9, 1, 0}, {9, 1, 0}, {1, 0x1p-53, 0x1p-200}, {NAN, -1, 1e-320}};
    long before = calls, violations = 0;
    for (int t = 0; t < 4; t++)
        violations += eval(&(VeribiotaSnapshot){t, (long long[]){9, 1, 0}, 3, rows[t], 3}, &(VeribiotaOutcome){0}) == 2;
    printf("%ld allocations, %ld violations\n", calls - before, violations);
    return NULL;
}

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW);
    int (*init)(const char *, const char *, int) = dlsym(library, "veribiota_checks_init");
    long before = calls;
    if (argc != 3 || init(NULL, argv[2], 0) || calls == before) return 1; /* init shows that calls are counted */
    pthread_t thread;
    pthread_create(&thread, NULL, evaluate, library);
    return pthread_join(thread, NULL);
}
