// `Often::run` and `Never::run` have the same code, which a linker can fold. A constructor has two symbols.
#define KEPT __attribute__((noinline))

volatile long turns = 200000000;

struct Never {
    KEPT static long run();
};

struct Often {
    KEPT static long run();
};

struct Built {
    KEPT Built();
    unsigned long state = 1;
};

long Never::run() {
    unsigned long state = 1;
    for (long turn = turns; turn > 0; turn--) state = state * state + turn;
    return state;
}

long Often::run() {
    unsigned long state = 1;
    for (long turn = turns; turn > 0; turn--) state = state * state + turn;
    return state;
}

Built::Built() {
    for (long turn = turns; turn > 0; turn--) state = state * state - 3 * turn;
}

volatile long sink;

int main(int count, char **) {
    if (count > 1) sink = Never::run();
    sink = Often::run();
    sink = Built().state;
}
