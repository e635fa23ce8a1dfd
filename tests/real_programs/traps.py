"""Runs a WebAssembly module that traps in four ways. Given the library in region/, it does so in a region."""

import ctypes
import sys

import wasmtime

MODULE = """(module
  (memory 1)
  (func (export "load") (param i32) (result i32) (i32.load (local.get 0)))
  (func (export "divide") (param i32) (result i32) (i32.div_u (i32.const 84) (local.get 0)))
  (func (export "check") (param i32) (if (local.get 0) (then unreachable)))
  (func $descend (export "descend") (param i32) (if (local.get 0) (then (call $descend (local.get 0))))))"""
CALLS = [("load", 0), ("load", 1 << 20), ("divide", 2), ("divide", 0), ("descend", 1), ("load", 65535)]

store = wasmtime.Store()
exports = wasmtime.Instance(store, wasmtime.Module(store.engine, MODULE), []).exports(store)


def call(name, argument):
    try:
        print(name, exports[name](store, argument))
    except wasmtime.Trap as trap:
        print(name, trap.trap_code, len(trap.frames) > 0)


def call_all():
    for name, argument in CALLS + [("check", 1)]:
        call(name, argument)


if len(sys.argv) > 1:
    sys.exit(ctypes.CDLL(sys.argv[1]).measure(ctypes.CFUNCTYPE(None)(call_all)))
call_all()
