/* usage: client JWKS SIGNED INITIAL. The arguments are JSON text. SIGNED holds S + I + R to 10 within 1e-9, with
 * no value below 0; INITIAL holds the sum to its first value exactly. */
#define _GNU_SOURCE
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "veribiota_checks.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#define EXPECT(condition) \
    if (!(condition)) printf("line %d: %s\n", __LINE__, #condition), exit(1)

static _Thread_local VeribiotaOutcome out;

static int conc(double t, double s, double i, double r) {
    return veribiota_checks_eval(&(VeribiotaSnapshot){.t = t, .conc = (double[]){s, i, r}, .conc_len = 3}, &out);
}

static int counts(double t, long long s, long long i, long long r) {
    return veribiota_checks_eval(&(VeribiotaSnapshot){t, (long long[]){s, i, r}, 3, NULL, 0}, &out);
}

/* On the heap, so that a sanitizer sees any read beyond the given lengths. */
static bool is_refused(size_t counts_len, size_t conc_len) {
    long long *numbers = calloc(counts_len, sizeof *numbers);
    double *amounts = calloc(conc_len, sizeof *amounts);
    out.violated = false;
    int code = veribiota_checks_eval(&(VeribiotaSnapshot){0, numbers, counts_len, amounts, conc_len}, &out);
    free(numbers), free(amounts);
    return code == -1 && out.violated;
}

static void verdicts(void) {
    EXPECT(conc(0.5, 9, 1, 0) == 0 && out.t == 0.5 && !out.violated && !out.any_neg && out.max_abs_drift == 0);
    EXPECT(conc(1, 9, 1, 5) == 2 && out.violated && !out.any_neg);
    EXPECT(out.max_abs_drift == 5 && out.max_rel_drift == 0.5);
    EXPECT(counts(1, 11, -1, 0) == 2 && out.violated && out.any_neg && out.max_abs_drift == 0);
    EXPECT(conc(1, 10, -0.0, 0) == 0);
    EXPECT(conc(1, 9, NAN, 1) == 2 && out.any_neg && isinf(out.max_abs_drift));
    EXPECT(conc(NAN, 9, 1, 0) == 2);
}

static void misuse(void) {
    VeribiotaSnapshot snap = {0, NULL, 3, (double[]){9, 1, 0}, 3};
    EXPECT(veribiota_checks_eval(&snap, &out) == 0);
    EXPECT(veribiota_checks_eval(NULL, &out) == -1 && out.violated);
    EXPECT(veribiota_checks_eval(&snap, NULL) == -1);
    snap.conc = NULL;
    EXPECT(veribiota_checks_eval(&snap, &out) == -1);
    EXPECT(is_refused(0, 0) && is_refused(2, 0) && is_refused(0, 2) && is_refused(0, 4) && is_refused(4, 0));
    EXPECT(is_refused(3, 2) && is_refused(2, 3));
    snap.conc = (double[]){9, 1, 0}, snap.conc_len = (size_t)-1;
    EXPECT(veribiota_checks_eval(&snap, &out) == -1);
}

static void floating_point_modes(void) {
    int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST};
    for (int i = 0; i < 4; i++) {
        fesetround(modes[i]);
        EXPECT(conc(0, 10, 0x1p-70, 0) == 0 && out.max_abs_drift == 0);
        EXPECT(conc(0, 10 - 0x1p-49, 0x1p-49 - 0x1p-70, 0) == 0 && out.max_abs_drift == 0);
        EXPECT(counts(0, 11, 0, 0) == 2 && out.max_rel_drift == 0x1.999999999999ap-4);
        EXPECT(fegetround() == modes[i]);
    }
#ifdef __x86_64__
    unsigned usual = _mm_getcsr(), flushing = usual | 0x8040; /* what -ffast-math sets */
    _mm_setcsr(flushing);
    EXPECT(conc(0, 10, -0x1p-1074, 0) == 2 && out.any_neg && _mm_getcsr() == flushing);
    _mm_setcsr(usual);
#endif
#ifdef __GLIBC__
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(FE_INVALID | FE_OVERFLOW | FE_UNDERFLOW | FE_DIVBYZERO);
    EXPECT(conc(0, INFINITY, -INFINITY, NAN) == 2 && conc(0, 1e308, 1e308, 0) == 2 && conc(0, 10, 1e-320, 0) == 0);
    fedisableexcept(FE_ALL_EXCEPT);
#endif
}

static atomic_bool is_done;

static void *evaluate_meanwhile(void *unused) {
    while (!is_done) {
        int code = conc(1, 9, 1, 5);
        EXPECT(out.violated && (code == -1 || (code == 2 && out.max_abs_drift == 5)));
        nanosleep(&(struct timespec){0, 1000000}, NULL);
    }
    return unused;
}

static void *follow_own_members(void *total) {
    for (long long own = (size_t)total; own < (long long)(size_t)total + 3; own++) {
        for (int t = 0; t < 200; t++) EXPECT(counts(t, own - t, t, 0) == 0);
        EXPECT(counts(200, own, 1, 0) == 2 && out.max_abs_drift == 1);
    }
    return NULL;
}

static void *join_late(void *unused) {
    EXPECT(counts(7, 11, 0, 0) == 2 && counts(8, 10, 0, 0) == 0);
    return unused;
}

static void threads(const char *jwks, const char *bundle, const char *initial) {
    pthread_t workers[4];
    for (int i = 0; i < 4; i++) pthread_create(workers + i, NULL, evaluate_meanwhile, NULL);
    EXPECT(veribiota_checks_init(jwks, bundle, 2) == 0);
    veribiota_checks_free();
    nanosleep(&(struct timespec){0, 5000000}, NULL);
    is_done = true;
    for (int i = 0; i < 4; i++) pthread_join(workers[i], NULL);

    EXPECT(veribiota_checks_init(NULL, initial, 0) == 0 && counts(0, 10, 0, 0) == 0);
    for (size_t i = 0; i < 4; i++) pthread_create(workers + i, NULL, follow_own_members, (void *)(1000 * i + 1000));
    for (int i = 0; i < 4; i++) pthread_join(workers[i], NULL);
    for (int i = 0; i < 1100; i++) /* more than there are seats */
        pthread_create(workers, NULL, join_late, NULL), pthread_join(workers[0], NULL);
    EXPECT(veribiota_checks_init(NULL, initial, 0) == 0 && counts(5, 77, 0, 0) == 0 && counts(6, 10, 0, 0) == 2);
}

int main(int argc, char **argv) {
    EXPECT(argc == 4);
    veribiota_checks_free();
    EXPECT(is_refused(3, 3));
    EXPECT(veribiota_checks_init(argv[1], argv[2], 1) == 0);
    verdicts(), misuse(), floating_point_modes();
    EXPECT(veribiota_checks_init(argv[1], argv[3], 1) == -1 && is_refused(3, 3)); /* that one is not signed */
    signal(SIGCHLD, SIG_IGN);
    threads(argv[1], argv[2], argv[3]);
    EXPECT(veribiota_checks_init(NULL, NULL, 0) == -1 && is_refused(3, 3));
    veribiota_checks_free(), veribiota_checks_free();
    EXPECT(is_refused(3, 3));
    puts("ok");
}
