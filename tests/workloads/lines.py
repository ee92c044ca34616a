"""Two hot lines in a function that is called from two lines, each timed. See tests/src/lines.rs."""

import json
import random
import sys
from time import thread_time_ns

spent_ns = {"first hot line": 0, "second hot line": 0, "first call": 0, "second call": 0}


def work(turns):
    state = 1
    began_ns = thread_time_ns()
    for turn in range(3 * turns): state = (state * 31 + turn) & 0xFFFF  # first hot line
    between_ns = thread_time_ns()
    for turn in range(turns): state = (state * 33 + turn) & 0xFFFF  # second hot line
    spent_ns["first hot line"] += between_ns - began_ns
    spent_ns["second hot line"] += thread_time_ns() - between_ns


def drive(until_ns):
    while thread_time_ns() < until_ns:
        turns = random.randrange(2000, 6000)
        began_ns = thread_time_ns()
        work(turns)  # first call
        between_ns = thread_time_ns()
        work(3 * turns)  # second call
        spent_ns["first call"] += between_ns - began_ns
        spent_ns["second call"] += thread_time_ns() - between_ns


drive(5e8)
print("ready", flush=True)
drive(5e8 + 1e9 * float(sys.argv[1]))
print(json.dumps(spent_ns))
