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
    let mut refused = Vec::new();
    for _ in (0..rounds).take_while(|_| started.elapsed() < TIME_LIMIT) {
        rows.retain_mut(|row| {
            let costs = row.subject.measure(gauge, &events[..row.events]);
            if let Err(error) = &costs
                && !refused.contains(&row.subject)
            {
                refused.push(row.subject);
                println!(
                    "Not measured: {}, with {}: {error}",
                    row.subject.name(),
                    row.events
                );
            }
            costs.map(|costs| row.rounds.push(costs)).is_ok()
        });
    }
    rows
}
