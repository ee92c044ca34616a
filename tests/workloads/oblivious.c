// Works and waits in turn for a second or two, and fails if it can tell that it is being sampled.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t handled[NSIG];
static int ends[2];
static char block[1 << 20];

static void count_signal(int number) { handled[number]++; }

static void require(int holds, const char *what) {
    if (holds) return;
    printf("noticed: %s\n", what);
    exit(1);
}

static long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static void *drain(void *unused) {
    static char bytes[1 << 16];
    while (read(ends[0], bytes, sizeof bytes) > 0) {}
    return unused;
}

int main(void) {
    const int own[] = {SIGURG, SIGPROF, SIGTRAP, SIGRTMIN + 1};
    const int rounds = 600;
    // Without SA_RESTART, so that any signal too many shows as an error too.
    struct sigaction action = {.sa_handler = count_signal};
    for (int index = 0; index < 4; index++) sigaction(own[index], &action, NULL);
    int poller = epoll_create1(0);
    int zeros = open("/dev/zero", O_RDONLY);
    pthread_t drainer;
    require(!pipe(ends) && !pthread_create(&drainer, NULL, drain, NULL), "no thread");

    for (int round = 0; round < rounds; round++) {
        if (round == 100) {
            puts("started");
            fflush(stdout);
        }
        for (volatile int turn = 0; turn < 200000; turn++) {}
        for (int index = 0; index < 4; index++) raise(own[index]);
        struct epoll_event event;
        long began_ns = now_ns();
        require(epoll_wait(poller, &event, 1, 1) == 0, "epoll_wait was interrupted");
        require(now_ns() - began_ns >= 1000000, "an early wake-up");
        require(usleep(100) == 0, "a sleep was interrupted");
        require(read(zeros, block, sizeof block) == sizeof block, "a short read");
        require(write(ends[1], block, sizeof block) == sizeof block, "a short write");
    }
    for (int index = 0; index < 4; index++) require(handled[own[index]] == rounds, strsignal(own[index]));
    puts("noticed nothing");
}
