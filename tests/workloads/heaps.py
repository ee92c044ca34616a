"""Keeps some objects and drops others. Prints the bytes of each."""

import json
import sys


def keep(rows):
    for index in range(len(rows)):
        rows[index] = bytes(400)  # the kept


def churn(turns, size):
    for _ in turns:
        bytes(size)  # the garbage


def grow():
    items = []
    for _ in [None] * 2_000_000:
        items.append(None)  # the growth
    return items


kept = [None] * 200_000
keep(kept)
churn([None] * 100_000, 2000)
sizes = {"keep": 200_000 * sys.getsizeof(bytes(400)), "churn": 100_000 * sys.getsizeof(bytes(2000))}
print(json.dumps({**sizes, "grow": sys.getsizeof(grow())}))
