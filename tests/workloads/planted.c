// Does a fixed amount of work in its own code, in the kernel or in short threads. A percentage scales all of it.
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile unsigned long sink;

static inline void stir(long turns) {
    unsigned long state = sink;
    for (long turn = 0; turn < turns; turn++) state = (state * state + turn) * state * state + turn;
    sink = state;
}

__attribute__((noinline)) void compute(void) { stir(400000); }

__attribute__((noinline)) void read_zeros(void) {
    static char block[1 << 16];
    int file = open("/dev/zero", O_RDONLY);
    for (int turn = 0; turn < 800; turn++) sink += read(file, block, sizeof block);
    close(file);
}

static void *handle_request(void *unused) {
    stir(100000);
    return unused;
}

__attribute__((noinline)) void serve(void) {
    for (int turn = 0; turn < 4; turn++) {
        pthread_t thread;
        pthread_create(&thread, 0, handle_request, 0);
        pthread_join(thread, 0);
    }
}

int main(int count, char **arguments) {
    if (count != 3) return 2;
    void (*work)(void) = !strcmp(arguments[1], "kernel") ? read_zeros : !strcmp(arguments[1], "threads") ? serve : compute;
    for (int percent = atoi(arguments[2]); percent > 0; percent--) work();
}
