//! Two maps whose instruction counts change from run to run, until the program is started with
//! `pmcount run --fixed-random`.
//!
//! These are its counts over 20 runs, in a KVM guest on AMD Zen 3 with glibc 2.36 and Rust 1.95:
//!
//! | Started with | Map keyed by address | Randomly seeded map |
//! |---|---|---|
//! | Nothing | 20 different counts, 2,805 to 3,080 | 19 different counts, 2,878 to 3,045 |
//! | `pmcount run` | Always 2,917 | 20 different counts, 2,812 to 3,037 |
//! | `pmcount run --fixed-random` | Always 2,917 | Always 2,863 |

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};
use std::hint::black_box;

use pmcount::Counter;

const NODES: usize = 12;

/// Numbers the keys, and lists them in order. The sort's work depends on the map's own order.
fn index(keys: &[usize], hasher: impl BuildHasher) -> Vec<usize> {
    let mut map = HashMap::with_capacity_and_hasher(NODES, hasher);
    map.extend(keys.iter().zip(0_usize..));
    let mut numbers: Vec<usize> = map.into_values().collect();
    numbers.sort_unstable();
    numbers
}

fn main() -> pmcount::Result<()> {
    let reader = Counter::builder("instructions-stepped:u").reader()?;
    let nodes: Vec<String> = (0..NODES).map(|id| format!("node {id}")).collect();

    // As a compiler keys interned values: a fixed hasher, and the address as the key.
    let addresses: Vec<usize> = nodes.iter().map(|node| node.as_ptr().addr()).collect();
    let fixed = BuildHasherDefault::<DefaultHasher>::new();
    let (_, by_address) = reader.measure(|| black_box(index(&addresses, fixed)));

    // As every `HashMap::new()` does: the same keys each run, and a seed from `getrandom`.
    let ids: Vec<usize> = (0..NODES).collect();
    let random = RandomState::new();
    let (_, by_seed) = reader.measure(|| black_box(index(&ids, random)));

    println!("keyed by address: {by_address}\nrandomly seeded: {by_seed}");
    Ok(())
}
