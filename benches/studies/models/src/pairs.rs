//! Pairs of programs of which the second is much slower, and runs no more instructions.

use std::arch::asm;
use std::fs::File;
use std::hint::black_box;
use std::io::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::benchmarks::numbers;
use crate::measuring::{Figures, Work, work};
use crate::verdict;

/// A name, and what prepares the fast or the slow program.
type Pair = (&'static str, fn(bool) -> Work);

type Step = fn(u64) -> u64;

const WORDS: usize = 1 << 23;
const TURNS: u64 = 200_000;
const FEWEST_PAIRS: usize = 15;

const PAIRS: [Pair; 20] = [
    ("order: a hostile stride", |slow| {
        let (words, stride) = (numbers(WORDS), if slow { 4099 } else { 1 });
        work(move || (0..1 << 19).fold(0, |sum, at| sum ^ words[at * stride % WORDS]))
    }),
    ("order: columns for rows", |slow| {
        let (words, [row, column]) = (numbers(1 << 20), if slow { [1, 1024] } else { [1024, 1] });
        work(move || {
            (0..1 << 20).fold(0, |sum, at| {
                sum ^ words[at / 1024 * row + at % 1024 * column]
            })
        })
    }),
    ("order: a shuffled list", |slow| {
        let (order, mut next) = (positions(1 << 21, slow), vec![0_usize; 1 << 21]);
        order.windows(2).for_each(|it| next[it[0]] = it[1]);
        work(move || (0..TURNS).fold(order[0], |at, _| next[at]))
    }),
    ("order: scattered writes", |slow| {
        let (order, mut words) = (positions(1 << 22, slow), numbers(1 << 22));
        work(move || {
            order[..1 << 19]
                .iter()
                .for_each(|at| black_box(&mut words)[*at] = 1)
        })
    }),
    ("order: a larger table", |slow| {
        let (keys, words, mask) = (
            numbers(1 << 18),
            numbers(WORDS),
            if slow { WORDS - 1 } else { 1023 },
        );
        work(move || {
            keys.iter()
                .fold(0, |sum, key| sum ^ words[*key as usize & mask])
        })
    }),
    ("order: one field of wide records", |slow| {
        let (words, width) = (numbers(WORDS), if slow { 32 } else { 1 });
        work(move || (0..1 << 18).fold(0, |sum, at| sum ^ words[at * width]))
    }),
    ("branches: unsorted data", |slow| {
        let keys = keys(slow);
        work(move || {
            keys.iter()
                .filter(|it| *it >> 63 == 0)
                .for_each(|it| _ = black_box(it))
        })
    }),
    ("branches: a branch for arithmetic", |slow| {
        let keys = keys(true);
        match slow {
            true => work(move || {
                keys.iter()
                    .filter(|it| *it >> 63 == 0)
                    .for_each(|it| _ = black_box(it))
            }),
            false => work(move || {
                keys.iter()
                    .for_each(|it| _ = black_box(it & (it >> 63).wrapping_sub(1)))
            }),
        }
    }),
    ("branches: shuffled virtual calls", |slow| {
        let (keys, functions): (_, [Step; 4]) = (
            keys(slow),
            [u64::swap_bytes, u64::wrapping_neg, |it| it + 1, |it| !it],
        );
        work(move || {
            keys.iter().fold(0, |sum, key| {
                black_box(&functions)[(key >> 62) as usize](sum) >> 1
            })
        })
    }),
    ("branches: loops of uneven length", |slow| {
        let keys = keys(slow);
        work(move || {
            keys.iter()
                .for_each(|key| (0..key >> 62).for_each(|it| _ = black_box(it)))
        })
    }),
    ("division: by a variable", |slow| match slow {
        true => chain(|it| it / black_box(7)),
        false => chain(|it| (it / 7) ^ black_box(7)),
    }),
    ("division: a remainder for a mask", |slow| match slow {
        true => chain(|it| it % black_box(1024)),
        false => {
            chain(|it| (it & (black_box(1024) - 1)) ^ black_box(1) ^ black_box(2) ^ black_box(3))
        }
    }),
    ("division: for a reciprocal", |slow| match slow {
        true => work(|| (0..TURNS).fold(1.0_f64, |it, _| it / black_box(1.000_001))),
        false => work(|| (0..TURNS).fold(1.0_f64, |it, _| it * black_box(0.999_999))),
    }),
    ("atomics: a stronger ordering", |slow| match slow {
        true => work(|| (0..TURNS).for_each(|it| black_box(&AtomicU64::new(0)).store(it, SeqCst))),
        false => {
            work(|| (0..TURNS).for_each(|it| black_box(&AtomicU64::new(0)).store(it, Relaxed)))
        }
    }),
    ("copies: a longer rep movsb", |slow| {
        let (from, mut to, bytes) = (
            vec![1_u8; 1 << 20],
            vec![2_u8; 1 << 20],
            if slow { 1 << 20 } else { 1 << 14 },
        );
        // SAFETY: both buffers have that many bytes.
        work(move || {
            (0..20).for_each(|_| unsafe {
            asm!("rep movsb", inout("rdi") to.as_mut_ptr() => _, inout("rsi") from.as_ptr() => _, inout("rcx") bytes as usize => _);
        })
        })
    }),
    ("copies: a longer fill", |slow| {
        let (mut bytes, length) = (vec![1_u8; 1 << 18], if slow { 1 << 18 } else { 1 << 14 });
        work(move || (0..100).for_each(|_| black_box(&mut bytes)[..length].fill(2)))
    }),
    ("copies: from memory, not the cache", |slow| {
        let (words, mut line, step) = (numbers(WORDS), [0; 64], if slow { 64 } else { 0 });
        work(move || {
            (0..WORDS / 64)
                .for_each(|at| black_box(&mut line).copy_from_slice(&words[at * step..][..64]))
        })
    }),
    ("allocation: a larger zeroed buffer", |slow| {
        let bytes = if slow { 64 << 20 } else { 64 << 10 };
        work(move || {
            let mut buffer = vec![0_u8; bytes];
            (0..16).for_each(|at| black_box(&mut buffer)[at * (bytes / 16)] = 1);
        })
    }),
    ("allocation: fresh pages for old", |slow| {
        let mut kept = vec![0_u8; 40 << 20];
        let touch = |bytes: &mut Vec<u8>, pages| {
            (0..pages).for_each(|at| black_box(&mut *bytes)[at << 12] = 1)
        };
        work(move || {
            if slow {
                touch(&mut vec![0; 40 << 20], 500)
            } else {
                touch(&mut kept, 600)
            }
        })
    }),
    ("system calls: no buffer", |slow| {
        let mut file = File::create("/dev/null").unwrap();
        match slow {
            true => work(move || {
                (0..5000_u64).for_each(|it| file.write_all(&it.to_le_bytes()).unwrap())
            }),
            false => work(move || {
                file.write_all(String::from_iter((0..5000).map(|it| it.to_string())).as_bytes())
            }),
        }
    }),
];

fn positions(count: usize, is_shuffled: bool) -> Vec<usize> {
    let mut positions = Vec::from_iter(0..count);
    if is_shuffled {
        fastrand::Rng::with_seed(7).shuffle(&mut positions);
    }
    positions
}

fn keys(is_shuffled: bool) -> Vec<u64> {
    let mut keys = numbers(TURNS as usize);
    if !is_shuffled {
        keys.sort_unstable();
    }
    keys
}

/// Each step waits for the one before it.
fn chain(step: impl Fn(u64) -> u64 + 'static) -> Work {
    work(move || (0..TURNS).fold(0, |it, _| step(black_box(1 << 63) | it)))
}

pub fn report() -> bool {
    println!(
        "\n{:<36} slow over fast: time  instructions  cycles",
        "pair"
    );
    let (mut pairs, mut caught) = (0, 0);
    for (name, prepare) in PAIRS {
        let [fast, slow] = &Figures::of_each(&mut [false, true].map(prepare))[..] else {
            unreachable!()
        };
        let time = slow.nanoseconds / fast.nanoseconds;
        let (instructions, cycles) = (
            slow.instructions / fast.instructions,
            slow.cycles / fast.cycles,
        );
        let is_pair = time >= 2.0 && instructions < 1.001;
        let remark = if is_pair {
            verdict(cycles >= 1.5)
        } else {
            "(no such pair on this machine)"
        };
        println!("{name:<36} {time:>20.2} {instructions:>13.2} {cycles:>7.2}  {remark}");
        pairs += usize::from(is_pair);
        caught += usize::from(is_pair && cycles >= 1.5);
    }
    let is_met = pairs >= FEWEST_PAIRS && caught == pairs;
    println!(
        "Cycles rose by at least half in {caught} of {pairs}: {}",
        verdict(is_met)
    );
    is_met
}
