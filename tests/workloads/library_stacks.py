"""Works a few hundred files of Python's own library, and writes its stacks as two other profilers would.

`python.folded` has the lines that ran, as from py-spy. `python.json` has the lines of the definitions, for speedscope.
"""

import collections
import importlib
import json
import pydoc
import sys
import warnings

LINES_A_SAMPLE = 101
UNWANTED = ("_", "antigravity", "this", "idle", "tk", "turtle", "test", "lib2to3")
PACKAGES = ["asyncio", "email.policy", "http.server", "logging.config", "unittest.mock", "xml.dom.minidom"]

stacks = collections.Counter()
lines_run = 0


def trace(frame, event, _argument):
    global lines_run
    lines_run += 1
    if event == "line" and lines_run % LINES_A_SAMPLE == 0:
        stack = []
        while frame:
            code = frame.f_code
            stack.append((code.co_name, code.co_filename, code.co_firstlineno, frame.f_lineno))
            frame = frame.f_back
        stacks[tuple(reversed(stack))] += 1
    return trace


def work():
    warnings.simplefilter("ignore")
    for name in sorted(sys.stdlib_module_names) + PACKAGES:
        if not name.startswith(UNWANTED):
            try:
                pydoc.render_doc(importlib.import_module(name))
            except ImportError:
                pass
    import ast
    import difflib
    import email
    import pprint
    import tokenize

    with open(difflib.__file__, encoding="utf-8") as file:
        text = file.read()
    list(difflib.unified_diff(text.splitlines(), ast.unparse(ast.parse(text)).splitlines()))
    list(tokenize.generate_tokens(iter(text.splitlines(True)).__next__))
    pprint.pformat(dict(vars(difflib)))
    for _ in range(30):
        message = email.message_from_string("To: A <a@b.c>, d@e.f\nSubject: x\n\nbody", policy=email.policy.default)
        message.items()
        message.as_string()


sys.settrace(trace)
work()
sys.settrace(None)

frames = {}
samples = []
with open("python.folded", "w", encoding="utf-8") as out:
    for stack, count in stacks.items():
        print(";".join(f"{name} ({path}:{line})" for name, path, _, line in stack), count, file=out)
        samples.append([frames.setdefault(frame[:3], len(frames)) for frame in stack])
profile = {"type": "sampled", "name": "main", "unit": "none", "samples": samples, "weights": list(stacks.values())}
shared = {"frames": [{"name": name, "file": path, "line": line} for name, path, line in frames]}
with open("python.json", "w", encoding="utf-8") as out:
    json.dump({"$schema": "https://www.speedscope.app/file-format-schema.json", "shared": shared, "profiles": [profile]}, out)
