// Two hot lines in a function that is called from two lines, each timed. See tests/src/lines.rs.
const spent = { "first hot line": 0, "second hot line": 0, "first call": 0, "second call": 0 };
let kept = 0;

// CPU time, since on busy cores the wall clock would count the waits too.
function now() {
  const { user, system } = process.cpuUsage();
  return user + system;
}

function work(turns) {
  let state = 1;
  const began = now();
  for (let turn = 0; turn < 3 * turns; turn++) state = (state * 31 + turn) & 0xffff; // first hot line
  const between = now();
  for (let turn = 0; turn < turns; turn++) state = (state * 33 + turn) & 0xffff; // second hot line
  spent["first hot line"] += between - began;
  spent["second hot line"] += now() - between;
  kept += state;
}

function drive(seconds) {
  const until = now() + 1e6 * seconds;
  while (now() < until) {
    const turns = 100000 + Math.floor(Math.random() * 200000);
    const began = now();
    work(turns); // first call
    const between = now();
    work(3 * turns); // second call
    spent["first call"] += between - began;
    spent["second call"] += now() - between;
  }
}

drive(0.5);
process.stdout.write("ready\n");
drive(Number(process.argv[2]));
process.stdout.write(`${JSON.stringify({ ...spent, kept })}\n`);
