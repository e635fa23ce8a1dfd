const table = new Int32Array(1024);
let state = 1;
for (let i = 0; i < 1e8; i++) {
  state = (Math.imul(state, 1103515245) + 12345) | 0;
  table[i & 1023] += state >>> 16;
}
console.log(table[7]);
