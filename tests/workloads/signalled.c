// Sends itself signals until its parent is gone, and says whether each one arrived.
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static volatile sig_atomic_t handled;

static void count_signal(int number) { handled += number == SIGUSR1; }

int main(void) {
    pid_t parent = getppid();
    signal(SIGUSR1, count_signal);
    int sent = 0;
    while (getppid() == parent) {
        raise(SIGUSR1);
        if (++sent == 1000) {
            puts("started");
            fflush(stdout);
        }
    }
    printf("lost %d\n", sent - handled);
}
