#include <benchmark/benchmark.h>

static void spin(benchmark::State &state) {
    for (auto _ : state) {
        long rounds = 1000;
        asm volatile("1: dec %0; jnz 1b" : "+r"(rounds) : : "cc");
    }
}

BENCHMARK(spin);
BENCHMARK_MAIN();
