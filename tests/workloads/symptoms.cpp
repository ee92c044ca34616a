// One ailment for each finding, and its cure where that is a near miss. The first argument picks one.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <fcntl.h>
#include <map>
#include <mutex>
#include <regex.h>
#include <stdexcept>
#include <string>
#include <thread>
#include <unistd.h>
#include <vector>

static volatile unsigned long sink;
static void *volatile kept;
static char from[1 << 20], to[1 << 20];
static std::mutex lock;

#define STEP __attribute__((noipa)) void
#define STIR(turns) for (long turn = 0; turn < (turns); turn++) sink = sink * 3 + turn

namespace ailments {
STEP spread() {
    STIR(1000);
    STIR(1000);
    STIR(1000);
    STIR(1000);
    STIR(1000);
    STIR(1000);
    STIR(1000);
    STIR(1000);
}
STEP one_line() { STIR(8000); }
STEP allocate() { for (int size = 1; size < 200; size++) delete[] static_cast<char *>(kept = new char[size * 16]); }
STEP copy() { kept = memcpy(to, from, sizeof from - sink % 2); }
STEP hash() { sink += std::hash<std::string_view>()(std::string_view(from, 40000 + sink % 2)); }
STEP format() { for (int turn = 0; turn < 20; turn++) snprintf(to, 100, "%f %lu", sink * 1.5, sink); }
STEP compile() { regex_t pattern; regcomp(&pattern, "^([a-z]+)@(x|y)[0-9]{2,5}$", REG_EXTENDED); regfree(&pattern); }
STEP match() {
    static regex_t pattern;
    static int compiled = regcomp(&pattern, "^([a-z]+)@(x|y)[0-9]{2,5}$", REG_EXTENDED);
    sink += compiled + regexec(&pattern, "someone@x1234", 0, nullptr, 0);
}
STEP take_lock() { for (int turn = 0; turn < 500; turn++) { std::lock_guard<std::mutex> held(lock); sink += 1; } }
STEP write_bytes() { static int null = open("/dev/null", O_WRONLY); for (int turn = 0; turn < 50; turn++) sink += write(null, "x", 1); }
STEP fail() { throw std::runtime_error("expected"); }
STEP recover() { try { fail(); } catch (const std::exception &) { sink += 1; } }
}

static void repeat(void (*step)()) {
    for (timespec used{}; used.tv_sec < 1; clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used))
        for (int turn = 0; turn < 100; turn++) step();
}

// The other arguments are how many threads do it, and how many more only wait.
int main(int count, char **arguments) {
    using namespace ailments;
    std::map<std::string, void (*)()> steps = {
        {"spread", spread}, {"one_line", one_line}, {"allocate", allocate}, {"copy", copy}, {"hash", hash}, {"format", format},
        {"compile", compile}, {"match", match}, {"take_lock", take_lock}, {"write_bytes", write_bytes}, {"recover", recover}};
    std::vector<std::thread> workers;
    for (int idle = count > 3 ? atoi(arguments[3]) : 0; idle > 0; idle--) std::thread(pause).detach();
    for (int busy = count > 2 ? atoi(arguments[2]) : 1; busy > 1; busy--) workers.emplace_back(repeat, steps.at(arguments[1]));
    repeat(steps.at(arguments[1]));
    for (auto &worker : workers) worker.join();
}
