// Runs a test program that was built for wasm32.
const fs = require("fs");

const code = new WebAssembly.Module(fs.readFileSync(process.argv[2]));
const put = (address, bytes) => fs.writeSync(1, new Uint8Array(program.memory.buffer, address, bytes));
const program = new WebAssembly.Instance(code, { test: { put } }).exports;
program._start();
