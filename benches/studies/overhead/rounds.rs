//! Has the subjects take turns, so that a slow spell of the machine hits them all.

use std::time::{Duration, Instant};

use crate::common::Rig;
use crate::events::{Family, list};
use crate::gauge::Gauge;
use crate::subject::{Costs, Subject};

/// No round starts after this long.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// One subject with one number of events.
pub struct Row {
    pub subject: Subject,
    pub events: usize,
    pub rounds: Vec<Costs>,
}

pub fn measure(rig: Rig, gauge: &Gauge, family: Family) -> Vec<Row> {
    let events = family.available();
    if events.is_empty() {
        return Vec::new();
    }
    println!(
        "\nThe {} events, in the order added: {}",
        family.name(),
        list(&events)
    );
    let mut rows = Vec::new();
    for subject in Subject::all(family) {
        let row = |events| Row {
            subject,
            events,
            rounds: Vec::new(),
        };
        rows.extend(subject.sizes(events.len()).map(row));
    }
    let rounds = match rig {
        Rig::Host => 201,
        Rig::Qemu => 3,
        Rig::Simulated => 1,
    };
    let started = Instant::now();
    let mut order: Vec<usize> = (0..rows.len()).collect();
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = Vec::new();
    for _ in (0..rounds).take_while(|_| started.elapsed() < TIME_LIMIT) {
        order.retain(|at| {
            let row = &mut rows[*at];
            let costs = row.subject.measure(gauge, &events[..row.events]);
            if let Err(error) = &costs {
                row.rounds.clear();
                if !refused.contains(&row.subject) {
                    refused.push(row.subject);
                    println!(
                        "Not measured: {} ×{}: {error}",
                        row.subject.name(),
                        row.events
                    );
                }
            }
            costs.map(|costs| row.rounds.push(costs)).is_ok()
        });
        // What ran just before decides how warm the caches are.
        if rig == Rig::Host {
            random.shuffle(&mut order);
        }
    }
    rows.retain(|row| !row.rounds.is_empty());
    rows
}
