// Spends 60%, 30% and 10% of its time in three functions, for as many CPU seconds as it is told.
function heavy(state) {
  for (let turn = 0; turn < 6000000; turn++) state = (Math.imul(state, state) + turn) & 0xfffffff; // the hot line
  return state;
}

function medium(state) {
  for (let turn = 0; turn < 3000000; turn++) state = (Math.imul(state, state) + turn) & 0xfffffff;
  return state;
}

function light(state) {
  for (let turn = 0; turn < 1000000; turn++) state = (Math.imul(state, state) + turn) & 0xfffffff;
  return state;
}

let state = 3;
while (process.cpuUsage().user < process.argv[2] * 1e6) {
  state = heavy(state);
  state = medium(state);
  state = light(state);
}
