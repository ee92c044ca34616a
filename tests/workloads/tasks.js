// Async functions that wait while their thread is in epoll. Prints the nanoseconds that each waited in all.
"use strict";

const waited = { nap: 0, receive: 0, crowd: 0 };
const now = () => Number(process.hrtime.bigint());
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function nap(ms) {
  const began = now();
  await sleep(ms); // the nap
  waited.nap += now() - began;
}

async function produce(send) {
  for (let turn = 0; turn < 80; turn++) {
    await nap(50); // the call
  }
  send();
}

async function receive(message) {
  const began = now();
  await message; // the receive
  waited.receive += now() - began;
}

async function crowd() {
  const began = now();
  await sleep(4000);
  waited.crowd += now() - began;
}

async function main() {
  const tasks = Array.from({ length: Number(process.argv[2]) }, crowd);
  const message = new Promise((send) => tasks.push(produce(send)));
  await Promise.all([...tasks, receive(message)]);
  process.stdout.write(`${JSON.stringify(waited)}\n`);
}

main();
