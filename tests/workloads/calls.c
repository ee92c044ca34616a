// A thousand known calls, and calls that recurse, run in threads, and leave by longjmp.
#include <pthread.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

enum mode { PLAIN, DOUBLE = 7 };
struct pair { long a, b, c; };
static jmp_buf escape;

APART static long score(int id, const char *name, double weight, bool flag, enum mode mode, float part, short small, unsigned char last, long spilled) {
    return id * 3L + (long)strlen(name) + (long)(weight * 4 + part * 2) + flag + mode + small + last + spilled;
}

APART int depth(int n) {
    volatile int below = n ? depth(n - 1) : 0;
    return below + 1;
}

APART int risky(int n) {
    if (n % 2) longjmp(escape, 1);
    usleep(n == 4 ? 50000 : 0);
    return n * 10;
}

APART long opaque(struct pair pair, int *pointer) { return pair.c + *pointer; }

static inline __attribute__((always_inline)) int melted(int n) { return n * n; }

static void *recurse(void *unused) {
    for (int round = 0; round < 20; round++) depth(9);
    return unused;
}

int main(int count, char **arguments) {
    char name[32];
    long sum = melted(count) + opaque((struct pair){1, 2, 3}, &count);
    for (int id = 0; id < 1000; id++) {
        snprintf(name, sizeof name, "n\"%d\\\n?\?/", id);
        sum += score(id - 500, name, id / 4.0, id % 2, id % 3 ? PLAIN : DOUBLE, id / 2.0f, -id, id, id * 1000L); // the call site
    }
    pthread_t threads[3];
    for (int index = 0; index < 3; index++) pthread_create(&threads[index], 0, recurse, 0);
    for (int index = 0; index < 3; index++) pthread_join(threads[index], 0);
    for (volatile int n = 0; n < 10; n++)
        if (!setjmp(escape)) risky(n);
    return sum == 42 && puts(arguments[0]);
}
