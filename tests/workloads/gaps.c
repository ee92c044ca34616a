// Watches the clock on some threads, and prints what percentage of the time they were kept from running.
// That shows a cost of 0.1%, which the time of a whole run cannot.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { RUN_NS = 500000000, LEAST_GAP_NS = 1000, MOST_THREADS = 4096 };

static long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static void *watch(void *kept_ns) {
    // A stack of a usual size, since its copy is most of the cost of a sample.
    volatile char stack[16384] = {0};
    for (long start = now_ns(), last = start, now; last - start < RUN_NS + stack[0]; last = now)
        if ((now = now_ns()) - last > LEAST_GAP_NS) *(long *)kept_ns += now - last;
    return NULL;
}

int main(int count, char **arguments) {
    static pthread_t threads[MOST_THREADS];
    static long kept_ns[MOST_THREADS], sum;
    int busy = count > 1 ? atoi(arguments[1]) : 1;
    for (int index = 0; index < busy; index++) pthread_create(&threads[index], NULL, watch, &kept_ns[index]);
    for (int index = 0; index < busy; index++) pthread_join(threads[index], NULL), sum += kept_ns[index];
    printf("%f\n", 100.0 * sum / busy / RUN_NS);
}
