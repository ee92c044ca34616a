// Spends 60%, 30% and 10% in three functions, in brief turns of random order, so that samples are independent.
#include <stdlib.h>
#include <time.h>

#define STEP(name) \
    __attribute__((noipa)) unsigned long name(unsigned long state) { \
        for (long turn = 0; turn < 20000; turn += 2) state = (state * state + turn) * state * state + turn; \
        return state; \
    }
STEP(heavy)
STEP(medium)
STEP(light)

int main(int count, char **arguments) {
    unsigned long state = count;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    srandom(now.tv_nsec);
    while (clock() < atof(arguments[1]) * CLOCKS_PER_SEC) {
        for (int step = 0; step < 200; step++) {
            long die = random() % 10;
            state = die < 6 ? heavy(state) : die < 9 ? medium(state) : light(state);
        }
    }
    return state == 42;
}
