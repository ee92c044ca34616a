// The ways in which a program can be hard to follow. The first argument picks one.
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long sink;

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

#define BURN(name) \
    __attribute__((noipa)) void name(double cpu_seconds) { \
        double end = seconds(CLOCK_THREAD_CPUTIME_ID) + cpu_seconds; \
        while (seconds(CLOCK_THREAD_CPUTIME_ID) < end) for (int turn = 0; turn < 100000; turn++) sink += turn; \
    }
BURN(in_thread)
BURN(in_fork)
BURN(after_exec)
BURN(in_library)
BURN(in_handler)
BURN(at_the_bottom)
BURN(warm_up)
BURN(serve)

static void *thread_main(void *unused) {
    in_thread(0.4);
    return unused;
}

static void handler(int signal) {
    in_handler(0.5);
    sink += signal;
}

__attribute__((noipa)) void descend(int levels) {
    volatile char ballast[1000] = {0};
    if (levels) descend(levels - 1); else at_the_bottom(0.5);
    sink += ballast[0];
}

// Each fills its half of every period of the wall clock.
#define HALF(name) \
    __attribute__((noipa)) void name(double period, long half) { \
        while ((long)(2 * seconds(CLOCK_MONOTONIC) / period) % 2 == half) for (int turn = 0; turn < 200; turn++) sink += turn; \
    }
HALF(first_half)
HALF(second_half)

int main(int count, char **arguments) {
    const char *shape = arguments[1];
    if (!strcmp(shape, "family")) {
        pthread_t thread;
        pthread_create(&thread, NULL, thread_main, NULL);
        pthread_join(thread, NULL);
        if (!fork()) in_fork(0.4), _exit(0);
        wait(NULL);
        if (!fork()) execl("./other", "other", "exec", NULL);
        wait(NULL);
        ((void (*)(double))dlsym(dlopen("./late.so", RTLD_NOW), "in_library"))(0.4);
    } else if (!strcmp(shape, "exec")) {
        after_exec(0.4);
    } else if (!strcmp(shape, "signal")) {
        signal(SIGUSR1, handler);
        raise(SIGUSR1);
    } else if (!strcmp(shape, "deep")) {
        descend(50);
    } else if (!strcmp(shape, "server")) {
        for (double end = seconds(CLOCK_MONOTONIC) + 0.3; seconds(CLOCK_MONOTONIC) < end;) warm_up(0.001);
        printf("serving as %d\n", getpid());
        fflush(stdout);
        for (;;) serve(1);
    } else if (!strcmp(shape, "periodic") && count > 2) {
        double period = atof(arguments[2]) / 1e9;
        while (seconds(CLOCK_THREAD_CPUTIME_ID) < 3) for (int turn = 0; turn < 100; turn++) first_half(period, 0), second_half(period, 1);
    }
    return 0;
}
