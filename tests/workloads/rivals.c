// Threads that wait for each other in four ways. It prints the nanoseconds of each by its own clock: for a lock, a
// join, a condition, and work that never comes. With an argument, it prints how late a sleeper gets a busy CPU.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static pthread_mutex_t shared = PTHREAD_MUTEX_INITIALIZER, guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t news = PTHREAD_COND_INITIALIZER, work = PTHREAD_COND_INITIALIZER;
static atomic_long locking_ns, joining_ns, awaiting_ns, idle_ns, has_news, is_over;

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

APART void *contend(void *unused) {
    for (int turn = 0; turn < 5; turn++) {
        long start = now();
        pthread_mutex_lock(&shared); // the contended line
        locking_ns += now() - start;
        usleep(100000); // the holding line
        pthread_mutex_unlock(&shared);
        usleep(5000);
    }
    return unused;
}

static void await(pthread_cond_t *condition, atomic_long *flag, atomic_long *sum) {
    long start = now();
    pthread_mutex_lock(&guard);
    while (!*flag) pthread_cond_wait(condition, &guard);
    pthread_mutex_unlock(&guard);
    *sum += now() - start;
}

static void announce(pthread_cond_t *condition, atomic_long *flag) {
    pthread_mutex_lock(&guard);
    *flag = 1;
    pthread_mutex_unlock(&guard);
    pthread_cond_signal(condition);
}

APART void *await_news(void *unused) { return await(&news, &has_news, &awaiting_ns), unused; }
APART void *await_work(void *unused) { return await(&work, &is_over, &idle_ns), unused; }

APART void finish(pthread_t thread) {
    long start = now();
    pthread_join(thread, NULL);
    joining_ns += now() - start;
}

static pthread_t start(void *(*run)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, run, NULL);
    return thread;
}

static void *hog(void *unused) {
    while (!is_over);
    return unused;
}

// A batch thread never preempts another on waking.
APART long wake_late(void) {
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    long late_ns = 0;
    for (int turn = 0; turn < 150; turn++) {
        long before = now();
        usleep(10000);
        late_ns += now() - before - 10000000;
    }
    return late_ns;
}

int main(int count, char **arguments) {
    if (count > 1 && arguments[1]) {
        for (int index = 0; index < 3; index++) start(hog);
        return printf("%ld\n", wake_late()) < 0;
    }
    pthread_t idler = start(await_work), listener = start(await_news), rivals[] = {start(contend), start(contend)};
    usleep(300000);
    announce(&news, &has_news);
    for (int index = 0; index < 2; index++) finish(rivals[index]);
    finish(listener);
    announce(&work, &is_over);
    finish(idler);
    printf("%ld %ld %ld %ld\n", locking_ns, joining_ns, awaiting_ns, idle_ns);
}
