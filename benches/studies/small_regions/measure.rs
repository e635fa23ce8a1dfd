//! Counts the loop at each size, in each way that the machine allows.

use std::collections::BTreeSet;

use pmcount::host::Steady;
use pmcount::{Builder, Count, Counter, Counts, Error};

use crate::common::{Result, Rig};
use crate::walk::{Armed, Walk, Work};

#[derive(Clone, Copy, PartialEq)]
pub enum Quantity {
    Instructions,
    Cycles,
    Loads,
    Branches,
}

impl Quantity {
    pub const ALL: [Self; 4] = [
        Self::Instructions,
        Self::Cycles,
        Self::Loads,
        Self::Branches,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Instructions => "instructions",
            Self::Cycles => "cycles",
            Self::Loads => "L1-dcache-loads",
            Self::Branches => "branches",
        }
    }

    /// `None` if the code does not fix it.
    pub fn of(self, work: Work) -> Option<u64> {
        match self {
            Self::Instructions => Some(work.instructions),
            Self::Cycles => None,
            Self::Loads => Some(work.loads),
            Self::Branches => Some(work.branches),
        }
    }
}

/// One event, counted in one way.
pub struct Curve {
    pub quantity: Quantity,
    pub method: String,
    /// The count of an empty region.
    pub empty: u64,
    /// Cache lines, and their count. The smallest is first.
    pub points: Vec<(u64, u64)>,
}

/// The regions to count, and how often. The least count stands.
struct Plan {
    walks: Vec<Walk>,
    repeats: usize,
}

impl Plan {
    fn up_to(kilobytes: usize, repeats: usize) -> Self {
        let walks = (0..=kilobytes.ilog2()).map(|power| Walk::over(1024 << power));
        Self {
            walks: walks.collect(),
            repeats,
        }
    }

    /// The counts of each repeat of each region, the empty one first.
    fn run<T>(
        &self,
        handle: &mut T,
        empty: impl Fn(&mut T) -> Vec<Count>,
        walk: impl Fn(&mut T, Armed) -> Vec<Count>,
    ) -> Vec<Vec<Vec<Count>>> {
        let mut regions = vec![(0..=self.repeats).map(|_| empty(handle)).collect()];
        for region in &self.walks {
            let once = |_| region.inside(|armed| walk(handle, armed));
            regions.push((0..self.repeats).map(once).collect());
        }
        regions
    }
}

#[derive(Default)]
struct Findings {
    curves: Vec<Curve>,
    lacks: BTreeSet<String>,
}

pub fn all(rig: Rig) -> Result<Vec<Curve>> {
    let _pinned = (rig == Rig::Host).then(|| Steady::new().apply());
    let mut findings = Findings::default();
    match Counter::builder("instructions").open().map(drop) {
        Ok(()) => {
            let plan = match rig {
                Rig::Host => Plan::up_to(32 << 10, 31),
                Rig::Qemu => Plan::up_to(32 << 10, 3),
                Rig::Simulated => Plan::up_to(512, 1),
            };
            for (modifier, modes) in [("u", "user"), ("uk", "user and kernel")] {
                let [first, rest @ ..] =
                    Quantity::ALL.map(|it| format!("{}:{modifier}", it.name()));
                let builder = || Counter::builder(&*first).optional(&*rest.join(","));
                if let Err(error) = findings.ioctl(&plan, builder(), modes) {
                    findings.lacks.insert(format!("ioctl, {modes}: {error}"));
                }
                if let Err(error) = findings.rdpmc(&plan, builder(), modes) {
                    findings.lacks.insert(format!("rdpmc, {modes}: {error}"));
                }
            }
        }
        Err(error) => {
            println!("Not measured: ioctl, rdpmc, cycles, loads, branches and the kernel: {error}");
            findings.stepped(&Plan::up_to(1024, 1))?;
        }
    }
    for lack in &findings.lacks {
        println!("Not measured: {lack}");
    }
    match findings.curves.is_empty() {
        true => Err("nothing could be counted".into()),
        false => Ok(findings.curves),
    }
}

fn each(counts: Counts) -> Vec<Count> {
    counts.iter().map(|(_, count)| count).collect()
}

impl Findings {
    fn ioctl(&mut self, plan: &Plan, builder: Builder, modes: &str) -> Result<()> {
        let mut group = builder.group()?;
        let regions = plan.run(
            &mut group,
            |group| each(group.measure(|| ()).1),
            |group, armed| each(group.measure(|| armed.run()).1),
        );
        self.note(group.absent());
        self.add(plan, &format!("ioctl, {modes}"), &regions, Count::value);
        Ok(())
    }

    fn rdpmc(&mut self, plan: &Plan, builder: Builder, modes: &str) -> Result<()> {
        let mut readers = builder
            .require_rdpmc(true)
            .pin_to_core_type(true)
            .group_reader()?;
        let regions = plan.run(
            &mut readers,
            |readers| each(readers.measure(|| ()).1),
            |readers, armed| each(readers.measure(|| armed.run()).1),
        );
        self.note(readers.absent());
        self.add(plan, &format!("rdpmc, {modes}"), &regions, Count::value);
        self.add_uncorrected(plan, &format!("rdpmc, {modes}"), &regions);
        Ok(())
    }

    fn stepped(&mut self, plan: &Plan) -> Result<()> {
        let regions = plan.run(
            &mut Counter::builder("instructions-stepped:u").reader()?,
            |reader| vec![reader.measure(|| ()).1],
            |reader, armed| vec![reader.measure(|| armed.run()).1],
        );
        self.add(plan, "stepped, user", &regions, Count::value);
        self.add_uncorrected(plan, "stepped, user", &regions);
        Ok(())
    }

    /// Adds what the counters showed, for the events from which the reader takes its own cost.
    fn add_uncorrected(&mut self, plan: &Plan, method: &str, regions: &[Vec<Vec<Count>>]) {
        let raw = |count: &Count| count.raw().filter(|raw| Some(*raw) != count.value());
        self.add(plan, &format!("{method}, uncorrected"), regions, raw);
    }

    fn note(&mut self, absent: &[Error]) {
        self.lacks.extend(absent.iter().map(Error::to_string));
    }

    fn add(
        &mut self,
        plan: &Plan,
        method: &str,
        regions: &[Vec<Vec<Count>>],
        figure: fn(&Count) -> Option<u64>,
    ) {
        for (column, quantity) in Quantity::ALL
            .into_iter()
            .enumerate()
            .take(regions[0][0].len())
        {
            let least = |repeats: &Vec<Vec<Count>>| {
                let least = repeats
                    .iter()
                    .filter_map(|counts| figure(&counts[column]))
                    .min();
                least.ok_or(repeats[0][column].missing())
            };
            match regions
                .iter()
                .map(least)
                .collect::<std::result::Result<Vec<_>, _>>()
            {
                Ok(counts) => self.curves.push(Curve {
                    quantity,
                    method: method.into(),
                    empty: counts[0],
                    points: plan
                        .walks
                        .iter()
                        .map(Walk::lines)
                        .zip(counts[1..].to_vec())
                        .collect(),
                }),
                Err(None | Some(pmcount::Missing::Absent)) => {}
                Err(Some(why)) => {
                    self.lacks
                        .insert(format!("{}, {method}: {why}", quantity.name()));
                }
            }
        }
    }
}
