// A fixed amount of work in three functions. With a function's number and a percentage of the whole, that one does more.
#include <stdio.h>
#include <stdlib.h>

#define STIR(turns) for (long turn = 0; turn < (turns); turn += 2) state = (state * state + turn) * state * state + turn
#define HUNDREDTH 30000

static long extra[3];

__attribute__((noinline)) unsigned long parse(unsigned long state) {
    STIR(HUNDREDTH * (60 + extra[0]));
    return state;
}

__attribute__((noinline)) unsigned long check(unsigned long state) {
    STIR(HUNDREDTH * (30 + extra[1]));
    return state;
}

__attribute__((noinline)) unsigned long emit(unsigned long state) {
    STIR(HUNDREDTH * (10 + extra[2]));
    return state;
}

int main(int count, char **arguments) {
    unsigned long state = count;
    if (count == 3) extra[atoi(arguments[1]) % 3] = atoi(arguments[2]);
    for (int round = 0; round < 100; round++) state = emit(check(parse(state)));
    return state == 42 && puts("lucky");
}
