// usage: client BUNDLE_TEXT. A decay that leaks from its fifth step on; prints where it was stopped.
#include <array>
#include <cstddef>
#include <iostream>

#include "veribiota_checks.h"

static_assert(sizeof(VeribiotaSnapshot) == 40 && offsetof(VeribiotaSnapshot, conc) == 24);
static_assert(sizeof(VeribiotaOutcome) == 32 && offsetof(VeribiotaOutcome, violated) == 9);

int main(int, char **argv) {
    if (veribiota_checks_init(nullptr, argv[1], 0) != 0) return 1;
    std::array<double, 3> state{8, 2, 0};
    VeribiotaOutcome outcome{};
    for (int step = 0; step < 10 && !outcome.violated; step++) {
        state[0] -= 0.5, state[2] += step < 4 ? 0.5 : 0.25;
        const VeribiotaSnapshot snapshot{double(step), nullptr, 0, state.data(), state.size()};
        veribiota_checks_eval(&snapshot, &outcome);
    }
    veribiota_checks_free();
    std::cout << outcome.t << ' ' << outcome.max_abs_drift << '\n';
}
