// Programs of the shapes that a ring of samples gets wrong: clocked SHAPE. Each times two functions with the thread's
// own CPU clock, and prints their nanoseconds and those of the whole run as JSON.
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static const long ENOUGH_NS = 4000000000;
// Shared with forks. One thread at a time adds to it.
static long *spent_ns;
static volatile long sink;

static long now_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static long thread_ns(void) { return now_ns(CLOCK_THREAD_CPUTIME_ID); }

KEPT static void spin(long turns) {
    unsigned long state = 1;
    for (long turn = 0; turn < turns; turn++) state = (state ^ state >> 7) * 31 + turn;
    sink = state;
}

// The lengths are drawn by lot, so that no shape keeps step with a sampler.
static void compute(void) { spin(200000 + random() % 400000); }

KEPT static void first(void (*work)(void)) {
    long began_ns = thread_ns();
    work();
    work();
    spent_ns[0] += thread_ns() - began_ns;
}

KEPT static void second(void (*work)(void)) {
    long began_ns = thread_ns();
    work();
    spent_ns[1] += thread_ns() - began_ns;
}

static void draw_bytes(void) {
    static char bytes[1 << 19];
    size_t length = 1 + random() % sizeof bytes;
    if (getrandom(bytes, length, 0) != (ssize_t)length) exit(3);
}

static void touch_pages(void) {
    size_t length = (100 + random() % 300) * 4096;
    volatile char *pages = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t offset = 0; offset < length; offset += 4096) pages[offset] = 1;
    munmap((void *)pages, length);
}

// One call of some 100 ms, which the ticks meet many times before any can stop the thread.
static void draw_many_bytes(void) {
    static char bytes[30 << 20];
    if (getrandom(bytes, sizeof bytes, 0) != sizeof bytes) exit(3);
}

KEPT static void descend(int depth) {
    volatile char padding[1000];
    padding[0] = 0;
    if (depth > 0) descend(depth - 1);
    else compute();
    padding[1] = padding[0];
}

static void work_deep_down(void) { descend(300); }

static void *work_in_thread(void *unused) {
    first(compute);
    return unused;
}

// The coarse clock moves at the scheduler's ticks.
static long tick_ns(void) {
    struct timespec step;
    clock_getres(CLOCK_MONOTONIC_COARSE, &step);
    return step.tv_nsec;
}

static void work_a_fifth_of_a_tick(void) {
    long end_ns = now_ns(CLOCK_MONOTONIC) + tick_ns() / 5;
    while (now_ns(CLOCK_MONOTONIC) < end_ns) spin(2000);
}

static void sleep_until_after_a_tick(void) {
    static long first_tick_ns;
    // A stop can make a tick seem late, so the one that is seen soonest is taken.
    static long least_delay_ns, ticks_seen;
    for (; ticks_seen < 12; ticks_seen++) {
        long coarse_ns = now_ns(CLOCK_MONOTONIC_COARSE);
        while (now_ns(CLOCK_MONOTONIC_COARSE) == coarse_ns) continue;
        coarse_ns = now_ns(CLOCK_MONOTONIC_COARSE);
        long seen_ns = now_ns(CLOCK_MONOTONIC);
        if (first_tick_ns && seen_ns - coarse_ns >= least_delay_ns) continue;
        least_delay_ns = seen_ns - coarse_ns;
        first_tick_ns = seen_ns;
    }
    long ticks = (now_ns(CLOCK_MONOTONIC) - first_tick_ns) / tick_ns() + 1;
    long wake_ns = first_tick_ns + ticks * tick_ns();
    struct timespec wake = {wake_ns / 1000000000L, wake_ns % 1000000000L};
    if (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL)) exit(3);
}

// Each lasts until a set time, so that a round takes exactly one tick.
static void work_a_third_of_a_tick(void) {
    static long thirds;
    if (!thirds) thirds = 3 * (now_ns(CLOCK_MONOTONIC) / tick_ns() + 1);
    long end_ns = ++thirds * tick_ns() / 3;
    while (now_ns(CLOCK_MONOTONIC) < end_ns) spin(2000);
}

static void compute_with_signals_blocked(void) {
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    compute();
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void one_round(const char *shape) {
    if (!strcmp(shape, "like-ticks")) {
        first(work_a_third_of_a_tick);
        second(work_a_third_of_a_tick);
        return;
    }
    if (!strcmp(shape, "between-ticks")) {
        sleep_until_after_a_tick();
        first(work_a_fifth_of_a_tick);
        second(work_a_fifth_of_a_tick);
        return;
    }
    if (!strcmp(shape, "calls")) {
        first(draw_bytes);
    } else if (!strcmp(shape, "long-calls")) {
        first(draw_many_bytes);
        for (int turn = 0; turn < 100; turn++) second(compute);
    } else if (!strcmp(shape, "masked-parts")) {
        first(compute_with_signals_blocked);
    } else if (!strcmp(shape, "faults")) {
        first(touch_pages);
    } else if (!strcmp(shape, "deep")) {
        first(work_deep_down);
    } else if (!strcmp(shape, "threads")) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, work_in_thread, NULL)) exit(3);
        pthread_join(thread, NULL);
    } else if (!strcmp(shape, "forks")) {
        if (fork() == 0) {
            first(compute);
            _exit(0);
        }
        wait(NULL);
    } else if (!strcmp(shape, "bursts")) {
        first(compute);
        if (usleep(random() % 500)) exit(3);
    } else {
        first(compute);
    }
    second(!strcmp(shape, "deep") ? work_deep_down : compute);
}

static long used_ns(int whose) {
    struct rusage used;
    getrusage(whose, &used);
    return (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000000L + (used.ru_utime.tv_usec + used.ru_stime.tv_usec) * 1000L;
}

int main(int count, char **arguments) {
    if (count < 2) return 2;
    spent_ns = mmap(NULL, 2 * sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (!strcmp(arguments[1], "masked")) {
        sigset_t all;
        sigfillset(&all);
        sigprocmask(SIG_BLOCK, &all, NULL);
    }
    while (spent_ns[0] + spent_ns[1] < ENOUGH_NS) one_round(arguments[1]);
    long all_ns = used_ns(RUSAGE_SELF) + used_ns(RUSAGE_CHILDREN);
    printf("{\"first\": %ld, \"second\": %ld, \"all\": %ld}\n", spent_ns[0], spent_ns[1], all_ns);
}
