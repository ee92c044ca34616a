// Waits in calls that any signal would cut short, while its children end. It has no handler, and so must not notice.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { BYTES = 3000000, CHILDREN = 4, GAP_MS = 150 };
static unsigned char sent[BYTES];
static int ends[2];

static void require(int holds, const char *what) {
    if (holds) return;
    printf("noticed: %s\n", what);
    exit(1);
}

static long now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000L + now.tv_nsec / 1000000;
}

static void start_children(int count) {
    for (int child = 1; child <= count; child++) {
        if (fork() == 0) {
            usleep(1000 * GAP_MS * child);
            _exit(0);
        }
    }
}

// It takes some bytes between the ends of the children, so that the call is cut at several places.
static void *receive_slowly(void *unused) {
    for (size_t done = 0; done < BYTES;) {
        static unsigned char got[BYTES / 2 / CHILDREN];
        usleep(1000 * GAP_MS * 2 / 3);
        require(recv(ends[1], got, sizeof got, MSG_WAITALL) == sizeof got, "bytes are missing");
        for (size_t index = 0; index < sizeof got; index++) require(got[index] == sent[done++], "a wrong byte");
    }
    return unused;
}

static void send_in(int way) {
    pthread_t receiver;
    require(!pthread_create(&receiver, NULL, receive_slowly, NULL), "no thread");
    start_children(CHILDREN);
    struct iovec parts[] = {{sent, 1000}, {sent + 1000, 0}, {sent + 1000, 499000}, {sent + 500000, BYTES - 500000}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 4};
    if (way == 0) require(write(ends[0], sent, BYTES) == BYTES, "a short write");
    if (way == 1) require(writev(ends[0], parts, 4) == BYTES, "a short writev");
    if (way == 2) require(sendmsg(ends[0], &message, MSG_NOSIGNAL) == BYTES, "a short sendmsg");
    require(parts[2].iov_base == sent + 1000 && parts[3].iov_len == BYTES - 500000, "a changed list");
    pthread_join(receiver, NULL);
}

static void do_nothing(int number) { (void)number; }

int main(void) {
    for (size_t index = 0; index < BYTES; index++) sent[index] = random();
    require(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends), "no sockets");
    for (int way = 0; way < 3; way++) send_in(way);

    // A time-out that began anew at each child's end would last nearly twice as long.
    struct epoll_event event;
    int poller = epoll_create1(0);
    start_children(12);
    long began_ms = now_ms();
    require(epoll_wait(poller, &event, 1, 13 * GAP_MS) == 0, "epoll_wait was interrupted");
    require(now_ms() - began_ms >= 13 * GAP_MS, "an early wake-up");
    require(now_ms() - began_ms < 20 * GAP_MS, "a time-out that began anew");

    // A signal of its own still ends a wait that has been started again.
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    start_children(1);
    alarm(1);
    require(epoll_wait(poller, &event, 1, 20000) < 0, "a signal that ended no wait");
    puts("noticed nothing");
}
