// many threads|processes|stacks|turns N: N of that, each with about a millisecond of work.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile unsigned long state;

static void *work(void *nothing) {
    for (long turn = 0; turn < 400000; turn++) state = state * state + turn;
    return nothing;
}

// Each number has a call path of its own.
__attribute__((noinline)) static void descend(unsigned path, int depth) {
    if (depth == 0) work(NULL);
    else if (path & 1) descend(path / 2, depth - 1), state++;
    else descend(path / 2, depth - 1), state--;
}

int main(int count, char **arguments) {
    for (int index = 0; count == 3 && index < atoi(arguments[2]); index++) {
        pthread_t thread;
        if (!strcmp(arguments[1], "threads")) pthread_create(&thread, NULL, work, NULL), pthread_join(thread, NULL);
        else if (!strcmp(arguments[1], "stacks")) descend(index, 24);
        else if (strcmp(arguments[1], "processes")) work(NULL);
        else if (fork() == 0) execl(arguments[0], arguments[0], "turns", "1", NULL), _exit(1);
        else wait(NULL);
    }
}
