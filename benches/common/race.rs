//! Times several pieces of code against each other.

use std::time::{Duration, Instant};

const ROUNDS: usize = 101;
const ROUND_TIME: Duration = Duration::from_millis(1);

/// A name, and a function that runs the code so many times.
pub struct Entrant<'a> {
    name: String,
    run: Box<dyn FnMut(u32) + 'a>,
}

pub fn entrant<'a, T>(name: impl Into<String>, mut code: impl FnMut() -> T + 'a) -> Entrant<'a> {
    let run = move |times| (0..times).for_each(|_| drop(std::hint::black_box(code())));
    Entrant {
        name: name.into(),
        run: Box::new(run),
    }
}

impl Entrant<'_> {
    fn time(&mut self, times: u32) -> Duration {
        let started = Instant::now();
        (self.run)(times);
        started.elapsed()
    }
}

/// Prints each entrant's median time, and its ratio to the first's. The entrants take turns, so that
/// a slow spell of the machine hits them all.
pub fn race(title: &str, mut entrants: Vec<Entrant<'_>>) {
    let batch_of = |entrant: &mut Entrant<'_>| {
        (4..24)
            .map(|power| 1 << power)
            .find(|times| entrant.time(*times) >= ROUND_TIME)
    };
    let batches: Vec<u32> = entrants
        .iter_mut()
        .map(|entrant| batch_of(entrant).unwrap_or(1 << 24))
        .collect();
    let mut nanos = vec![Vec::new(); entrants.len()];
    for _ in 0..ROUNDS {
        for ((entrant, times), nanos) in entrants.iter_mut().zip(&batches).zip(&mut nanos) {
            nanos.push(entrant.time(*times).as_nanos() as f64 / f64::from(*times));
        }
    }
    let medians = nanos
        .iter_mut()
        .map(|nanos| *nanos.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
    let medians: Vec<f64> = medians.collect();
    println!("\n{title:<58}{:>9}{:>8}", "ns", "ratio");
    for (entrant, median) in entrants.iter().zip(&medians) {
        println!(
            "  {:<56}{median:>9.1}{:>8.2}",
            entrant.name,
            median / medians[0]
        );
    }
}
