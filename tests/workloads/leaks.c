// A service that leaks 4,000 bytes a millisecond, beside a bounded cache, a bounded queue and plain garbage.
//
//   app SECONDS        serves for so long
//   app descriptors    frees 100 MB while it has no descriptor left
//   app unexplained    fills 100 MB of static data
//   app fork           fills 100 MB, then has a child that only waits
//   app loop TURNS     only allocates and frees small blocks, and prints the seconds that took
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static void *volatile block, *cache[300], *queue[300], *held[10000];
char table[100000000];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

__attribute__((noinline)) void serve(int request) {
    block = memset(malloc(4000), 1, 4000); // the leak
    if (request < 300) cache[request] = memset(malloc(20000), 1, 20000); // the cache
    free(queue[request % 300]);
    queue[request % 300] = memset(malloc(10000), 1, 10000); // the queue
    free(block = malloc(50000));
}

__attribute__((noinline)) void fill(void) {
    memset(table, 1, sizeof table);
    usleep(100000);
}

int main(int count, char **arguments) {
    double began = now();
    if (!strcmp(arguments[1], "descriptors")) {
        for (int turn = 0; turn < 10000; turn++) held[turn] = malloc(10000);
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32});
        while (open("/dev/null", O_RDONLY) >= 0) {}
        for (int turn = 0; turn < 10000; turn++) free(held[turn]);
        block = malloc(7000000);
    } else if (!strcmp(arguments[1], "unexplained")) {
        block = malloc(1000000);
        fill();
    } else if (!strcmp(arguments[1], "fork")) {
        block = memset(malloc(100000000), 1, 100000000);
        usleep(fork() ? 400000 : 200000);
    } else if (count > 2) {
        for (long turn = atol(arguments[2]); turn > 0; turn--) free(block = malloc(16 + turn % 8 * 16));
        printf("%f\n", now() - began);
    } else {
        for (int request = 0; request < 1000 * atof(arguments[1]); request++) {
            while (now() < began + request / 1e3) usleep(500);
            serve(request);
        }
    }
}
