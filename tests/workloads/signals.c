// Counts one signal until its input ends, and prints the count: signals NUMBER [apart]
// With "apart" it first makes a process group of its own.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile sig_atomic_t received;

static void count_signal(int number) {
    (void)number;
    received++;
    if (write(STDOUT_FILENO, "received\n", 9) < 0) _exit(99);
}

int main(int count, char **arguments) {
    if (count > 2) setpgid(0, 0);
    signal(atoi(arguments[1]), count_signal);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF) {}
    printf("count %d\n", received);
}
