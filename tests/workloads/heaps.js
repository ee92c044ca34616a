// Keeps some arrays and drops others. Prints the bytes of each.
"use strict";

function keep(rows) {
  for (let row = 0; row < rows.length; row++) {
    rows[row] = new Array(100).fill(row); // the kept
  }
}

function churn(last, turns) {
  for (let turn = 0; turn < turns; turn++) {
    last[0] = new Array(250).fill(turn); // the garbage
  }
}

const rows = new Array(100000).fill(null);
keep(rows);
churn([null], 100000);
process.rows = rows;
// An array is four words, and its elements have a header of two.
const bytes = (length) => 8 * (4 + 2 + length);
process.stdout.write(`${JSON.stringify({ keep: 100000 * bytes(100), churn: 100000 * bytes(250) })}\n`);
