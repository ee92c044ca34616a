// `often` and `never` have the same code, which a linker can fold. `single` is one function with an alias.
#define KEPT __attribute__((noinline))

KEPT long never(long turns) {
    unsigned long state = 1;
    for (long turn = 0; turn < turns; turn++) state = state * state + turn;
    return state;
}

KEPT long often(long turns) {
    unsigned long state = 1;
    for (long turn = 0; turn < turns; turn++) state = state * state + turn;
    return state;
}

KEPT long single(long turns) {
    unsigned long state = 1;
    for (long turn = 0; turn < turns; turn++) state = state * state - 3 * turn;
    return state;
}

long __own_single(long turns) __attribute__((alias("single")));

volatile long sink;

int main(int count, char **arguments) {
    (void)arguments;
    if (count > 1) sink = never(count);
    sink = often(count * 200000000L);
    sink = single(count * 200000000L);
}
