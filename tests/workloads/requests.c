// A thread serves 400 requests of 1 ms. One in 20 also waits 30 ms for a lock. It prints, by its own clock, the
// nanoseconds of all those, of all the rest, and of all from within the handler. With an argument it writes markers.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define REQUESTS 400
static pthread_mutex_t cache = PTHREAD_MUTEX_INITIALIZER;
static long slow_ns, usual_ns, inside_ns;
static int writes_markers;

static long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

__attribute__((noipa)) void work(void) {
    for (long end = now(CLOCK_THREAD_CPUTIME_ID) + 1000000; now(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (volatile int turn = 0; turn < 20000; turn++);
}

// The first thread holds the lock throughout, so this waits until its time is up.
__attribute__((noipa)) int refresh(void) {
    long end = now(CLOCK_REALTIME) + 30000000;
    struct timespec until = {end / 1000000000L, end % 1000000000L};
    return pthread_mutex_timedlock(&cache, &until) + 1; // the slow line
}

__attribute__((noipa)) int handle(int is_slow) {
    long start = now(CLOCK_MONOTONIC);
    work();
    int result = is_slow ? refresh() + 1 : 0;
    inside_ns += now(CLOCK_MONOTONIC) - start;
    return result;
}

__attribute__((noipa)) void between(void) {
    for (volatile int turn = 0; turn < 200000; turn++);
}

static void *serve(void *unused) {
    char path[4096];
    snprintf(path, sizeof path, "%s/marker-%d-%d.txt", getenv("EMBERLINE_MARKERS"), getpid(), gettid());
    FILE *markers = writes_markers ? fopen(path, "w") : NULL;
    for (int number = 0; number < REQUESTS; number++) {
        int is_slow = number % 20 == 7;
        long start = now(CLOCK_MONOTONIC);
        handle(is_slow);
        long end = now(CLOCK_MONOTONIC);
        *(is_slow ? &slow_ns : &usual_ns) += end - start;
        if (markers) fprintf(markers, "%ld %ld GET /cart\r\n", start, end);
        between();
    }
    if (markers) fputs("no marker\n", markers), fclose(markers);
    return unused;
}

int main(int count, char **arguments) {
    writes_markers = count > 1 && arguments[1];
    pthread_t server;
    pthread_mutex_lock(&cache);
    pthread_create(&server, NULL, serve, NULL);
    pthread_join(server, NULL);
    printf("%ld %ld %ld\n", slow_ns, usual_ns, inside_ns);
}
