// A thread that is first named by the main one, once it is at work, and then names itself after each job.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

static atomic_int is_named;
static volatile unsigned long state = 1;

__attribute__((noinline)) void prepare(void) {
    while (!is_named) state = state * 3 + 1;
}

__attribute__((noinline)) void parse(void) {
    for (long turn = 0; turn < 20000000; turn++) state = state * state + turn;
}

__attribute__((noinline)) void render(void) {
    for (long turn = 0; turn < 20000000; turn++) state = state * state - turn;
}

static void *serve(void *unused) {
    prepare();
    for (int job = 0; job < 4; job++) {
        pthread_setname_np(pthread_self(), "parsing");
        parse();
        pthread_setname_np(pthread_self(), "rendering");
        render();
    }
    pthread_setname_np(pthread_self(), "idle");
    return unused;
}

int main(void) {
    pthread_t worker;
    pthread_create(&worker, NULL, serve, NULL);
    while (clock() < CLOCKS_PER_SEC / 5) usleep(1000);
    pthread_setname_np(worker, "worker");
    is_named = 1;
    pthread_join(worker, NULL);
}
