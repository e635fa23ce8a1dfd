//! The manual's examples, as doctests.

#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(feature = "criterion")]
#[doc = include_str!("../docs/benchmarks.md")]
struct Benchmarks;

#[doc = include_str!("../docs/counting.md")]
struct Counting;

#[doc = include_str!("../docs/noise.md")]
struct Noise;

#[cfg(feature = "tracing")]
#[doc = include_str!("../docs/profiling.md")]
struct Profiling;

#[cfg(has_translator)]
#[doc = include_str!("../docs/translation.md")]
struct Translation;
