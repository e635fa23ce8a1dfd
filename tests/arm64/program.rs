//! The `pmcount` program on hardware events.

use crate::support::suite::{Test, tests};

pub const TESTS: &[Test] = tests![];
