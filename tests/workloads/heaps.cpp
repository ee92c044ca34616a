// Keeps 20 MB by each way of allocating, and frees 20 MB by each way of freeing. Every line is a test's truth.
#include <cstdlib>
#include <cstring>
#include <new>
#include <sys/mman.h>

constexpr int BYTES = 256, TURNS = 78125;
constexpr std::align_val_t WIDE{64};
static void *volatile block;
#define REPEAT(statement) for (int turn = 0; turn < TURNS; turn++) { statement; }

__attribute__((noinline)) void keep() {
    REPEAT(block = malloc(BYTES)) // kept: malloc
    REPEAT(block = calloc(4, BYTES / 4)) // kept: calloc
    REPEAT(block = realloc(block = malloc(1), BYTES)) // kept: realloc
    REPEAT(block = aligned_alloc(64, BYTES)) // kept: aligned_alloc
    REPEAT(if (posix_memalign((void **)&block, 64, BYTES)) abort()) // kept: posix_memalign
    REPEAT(block = operator new(BYTES)) // kept: new
    REPEAT(block = operator new[](BYTES)) // kept: array
    REPEAT(block = operator new(BYTES, std::nothrow)) // kept: nothrow
    REPEAT(block = operator new(BYTES, WIDE)) // kept: aligned new
    REPEAT(block = operator new[](BYTES, WIDE, std::nothrow)) // kept: all at once
}

__attribute__((noinline)) void churn() {
    REPEAT(free(block = malloc(BYTES))) // freed: free
    REPEAT(operator delete(block = operator new(BYTES))) // freed: delete
    REPEAT(operator delete(block = operator new(BYTES), BYTES)) // freed: sized
    REPEAT(operator delete[](block = operator new[](BYTES))) // freed: array
    REPEAT(operator delete(block = operator new(BYTES, WIDE), BYTES, WIDE)) // freed: aligned
}

// Maps 40 MiB and gives both ends back, as one does to align a mapping. 20 MiB stay.
__attribute__((noinline)) void map() {
    char *start = (char *)mmap(nullptr, 40 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(start, 5 << 20);
    munmap(start + (25 << 20), 15 << 20);
    memset(start + (5 << 20), 1, 20 << 20);
}

int main(int count, char **) {
    // The exception must pass through the profiler's frames, and leave it sampling.
    try {
        if (count > 1) block = operator new(-1ul / 4);
    } catch (const std::bad_alloc &) {
    }
    churn();
    keep();
    map();
}
