// Allocates, computes and recurses by fixed amounts, for other profilers to record. The argument is a number of rounds.
#include <stdlib.h>

static void *volatile kept;
static volatile long sum;

__attribute__((noinline)) void keep(void) {
    for (int block = 0; block < 50; block++) {
        kept = malloc(1000); // never freed
    }
}

__attribute__((noinline)) void churn(int rounds) {
    for (int round = 0; round < rounds; round++) {
        volatile char *block = malloc(4096);
        block[0] = 1;
        for (int turn = 0; turn < 100000; turn++) {
            sum += turn; // the sum
        }
        free((void *)block);
    }
}

__attribute__((noinline)) void descend(int depth, int rounds) {
    if (depth > 0) {
        descend(depth - 1, rounds);
    } else {
        churn(rounds);
    }
    sum++;
}

int main(int count, char **arguments) {
    keep();
    descend(5, count > 1 ? atoi(arguments[1]) : 10);
    churn(3);
    return 0;
}
