// Spends 60%, 30% and 10% of its time in three functions, for as many CPU seconds as it is told.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

// One long chain of multiplications. A shorter loop runs slower where it straddles two cache lines of a shared core.
#define STIR(state, turns) for (long turn = 0; turn < (turns); turn += 2) state = (state * state + turn) * state * state + turn

__attribute__((noinline)) unsigned long heavy(unsigned long state) {
    STIR(state, 6000000); // the hot line
    return state;
}

__attribute__((noinline)) unsigned long medium(unsigned long state) {
    STIR(state, 3000000);
    return state;
}

static inline unsigned long light(unsigned long state) {
    STIR(state, 1000000);
    return state;
}

__attribute__((noinline)) unsigned long one_round(unsigned long state) {
    state = heavy(state);
    state = medium(state);
    return light(state);
}

int main(int count, char **arguments) {
    unsigned long state = count;
    while (clock() < atof(arguments[1]) * CLOCKS_PER_SEC) state = one_round(state);
    return state == 42 && puts("lucky");
}
