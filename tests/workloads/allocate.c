// Allocates 3 GB in small blocks and 1 GB in large ones, holds 200 MB for a while, and leaks 40 MB.
#include <stdlib.h>
#include <string.h>

static void *volatile block, *held[2000];

__attribute__((noinline)) void many_small(void) {
    for (int turn = 0; turn < 10000000; turn++) free(block = malloc(300)); // the small blocks
}

__attribute__((noinline)) void few_large(void) {
    for (int turn = 0; turn < 10000; turn++) free(block = calloc(100, 1000));
}

__attribute__((noinline)) void hoard(void) {
    for (int turn = 0; turn < 2000; turn++) held[turn] = memset(malloc(100000), 1, 100000);
    for (int turn = 0; turn < 2000; turn++) free(held[turn]);
}

__attribute__((noinline)) void leak(void) {
    for (int turn = 0; turn < 400; turn++) block = realloc(malloc(10), 100000);
}

int main(int count, char **arguments) {
    if (count == 1) {
        many_small();
        few_large();
    }
    hoard();
    leak();
    return !arguments;
}
