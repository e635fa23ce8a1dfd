//! The manual's examples, as doctests.

#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(feature = "criterion")]
#[doc = include_str!("../docs/benchmarks.md")]
struct BenchmarksPage;

#[doc = include_str!("../docs/counting.md")]
struct CountingPage;

#[cfg(has_translator)]
#[doc = include_str!("../docs/models.md")]
struct ModelsPage;

#[doc = include_str!("../docs/noise.md")]
struct NoisePage;

#[cfg(feature = "tracing")]
#[doc = include_str!("../docs/profiling.md")]
struct ProfilingPage;

#[cfg(has_translator)]
#[doc = include_str!("../docs/translation.md")]
struct TranslationPage;
