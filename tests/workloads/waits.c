// Waits in known ways for known times.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// The empty statement keeps the last call from becoming a jump.
#define WAITER(name, body) __attribute__((noinline)) void name(void) { body; __asm__ volatile(""); }

static int ends[2];
static char byte;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void *write_late(void *unused) { usleep(100000); return write(ends[1], &byte, 1) ? unused : 0; }
static void *hold(void *unused) { pthread_mutex_lock(&mutex); usleep(120000); pthread_mutex_unlock(&mutex); return unused; }
static void start(void *(*work)(void *)) { pthread_t thread; pthread_create(&thread, 0, work, 0); }

WAITER(long_nap, usleep(600000)) // the long nap
WAITER(short_nap, usleep(200000))
WAITER(on_pipe, if (!pipe(ends)) start(write_late); byte = read(ends[0], &byte, 1))
WAITER(on_socket, socketpair(AF_UNIX, SOCK_STREAM, 0, ends); start(write_late); poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1))
WAITER(on_lock, pthread_mutex_lock(&mutex))
WAITER(on_child, if (!fork()) _exit(usleep(100000)); wait(0))
WAITER(on_disk, static char block[1 << 22]; int file = open("block", O_CREAT | O_WRONLY, 0600);
       for (int turn = 0; turn < 12; turn++) if (write(file, block, sizeof block)) fsync(file))
WAITER(twitch, for (int turn = 0; turn < 2000; turn++) usleep(50))
WAITER(often, for (int turn = 0; turn < 3; turn++) usleep(200))
WAITER(seldom, usleep(200))

int main(int count, char **arguments) {
    if (count == 1) {
        long_nap();
        short_nap();
    } else if (!strcmp(arguments[1], "twitch")) {
        twitch();
        short_nap();
    } else if (!strcmp(arguments[1], "brief")) {
        for (int turn = 0; turn < 8000; turn++) rand() % 2 ? often() : seldom();
        short_nap();
    } else {
        on_pipe();
        on_socket();
        start(hold);
        usleep(20000);
        on_lock();
        on_child();
        on_disk();
    }
}
