"""Times two functions with the thread's CPU clock, and prints their nanoseconds and those of the whole run as JSON."""

import json
import random
import sys
import time

spent_ns = {"first": 0, "second": 0}


def numbers(count):
    for number in range(count):
        yield number * number


def first():
    began_ns = time.thread_time_ns()
    sum(square & 7 for square in numbers(random.randrange(2000, 12000)))
    spent_ns["first"] += time.thread_time_ns() - began_ns


def second():
    began_ns = time.thread_time_ns()
    sorted(random.random() for _ in range(random.randrange(500, 2500)))
    spent_ns["second"] += time.thread_time_ns() - began_ns


def nap():
    time.sleep(random.random() / 2000)


def main():
    while sum(spent_ns.values()) < 4e9:
        first()
        if sys.argv[1] == "bursts":
            nap()
        second()
    print(json.dumps({**spent_ns, "all": time.process_time_ns()}))


main()
