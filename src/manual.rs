//! The manual's examples, as doctests.

#[doc = include_str!("../README.md")]
struct Readme;

#[doc = include_str!("../docs/counting.md")]
struct Counting;

#[cfg(feature = "criterion")]
#[doc = include_str!("../docs/criterion.md")]
struct Criterion;

#[doc = include_str!("../docs/noise.md")]
struct Noise;

#[cfg(feature = "tracing")]
#[doc = include_str!("../docs/profiling.md")]
struct Profiling;

#[doc = include_str!("../docs/repeats.md")]
struct Repeats;

#[cfg(linux_x86_64)]
#[doc = include_str!("../docs/stepping.md")]
struct Stepping;

#[cfg(has_translator)]
#[doc = include_str!("../docs/translation.md")]
struct Translation;
