// Runs `work` from a copy of its page that is laid over the original, as programs do to get huge pages.
//
//   remap own            the program's own `work`
//   remap library FILE   that of a library built from this file
//   remap file FILE      the same, with the copy in a deleted file, as on hugetlbfs
//   remap reuse FILE     the library is unloaded first, so the copy is generated code that only has its address
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// A multiple of every page size.
#define PAGE 65536

__attribute__((noinline, aligned(PAGE), section("moved"))) long work(long turns) {
    unsigned long state = 1;
    for (long turn = 0; turn < turns; turn++) state = state * state + turn;
    return state;
}

int main(int count, char **arguments) {
    static char copy[PAGE];
    long bytes = sysconf(_SC_PAGESIZE);
    void *library = count > 2 ? dlopen(arguments[2], RTLD_NOW) : NULL;
    long (*volatile function)(long) = library ? dlsym(library, "work") : work;
    memcpy(copy, function, bytes);
    if (!strcmp(arguments[1], "reuse")) dlclose(library);

    if (!strcmp(arguments[1], "file")) {
        int file = fileno(tmpfile());
        if (write(file, copy, bytes) != bytes) return 1;
        if (mmap(function, bytes, PROT_READ | PROT_EXEC, MAP_FIXED | MAP_PRIVATE, file, 0) == MAP_FAILED) return 1;
    } else {
        int flags = MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS;
        if (mmap(function, bytes, PROT_READ | PROT_WRITE, flags, -1, 0) == MAP_FAILED) return 1;
        memcpy(function, copy, bytes);
        if (mprotect(function, bytes, PROT_READ | PROT_EXEC)) return 1;
    }
    puts("moved");
    fflush(stdout);
    while (clock() < CLOCKS_PER_SEC) function(10000000);
}
