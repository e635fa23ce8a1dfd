//! Reading what a cache's probes have logged, and keeping the incidents that the models find in it.

use std::ffi::c_long;

use allocator_api2::alloc::Allocator;
use allocator_api2::vec::Vec;

use crate::translate::arch::{ProbeKind, SPECIAL_TAG};
use crate::translate::layout::{Data, LOG_ROOM, Log, PAGE_BYTES, Word};
use crate::translate::model::{LINE_BYTES, MemoryModel, Predictor};
use crate::translate::weights::{Incident, Weights, Work};

/// A `rep` instruction that asks for more than this will fault long before.
const LONGEST_REPETITION: u64 = 1 << 34;

type IncidentCounts = [u64; Incident::ALL.len()];

pub(super) struct Logs<A: Allocator> {
    /// They outlast the copies, as a CPU's state would. They are made when they are first needed.
    models: Option<(MemoryModel<A>, Predictor<A>)>,
    findings: Findings<A>,
    /// How many words of each log have been read.
    read: [usize; 2],
    /// The stack pointer at the entry of the allocator that is running. Its own calls do not count.
    allocating_at: Option<u64>,
    /// The number and the arguments of the system call whose result comes next.
    syscall: Option<[u64; ProbeKind::MAX_VALUES]>,
    heap_end: Option<u64>,
}

struct Findings<A: Allocator> {
    /// By number.
    probes: Vec<KnownProbe, A>,
    /// The address and the counts of each probe that has had an incident.
    tallies: Vec<(u64, IncidentCounts), A>,
    /// Of all probes, with those that are gone.
    totals: IncidentCounts,
}

struct KnownProbe {
    address: u64,
    kind: ProbeKind,
    tally: Option<u32>,
}

impl<A: Allocator + Default> Default for Logs<A> {
    fn default() -> Self {
        Self {
            models: None,
            findings: Findings {
                probes: Vec::new_in(A::default()),
                tallies: Vec::new_in(A::default()),
                totals: IncidentCounts::default(),
            },
            read: [0; 2],
            allocating_at: None,
            syscall: None,
            heap_end: None,
        }
    }
}

impl<A: Allocator + Default> Logs<A> {
    /// Forgets all but the probes. False if there is no memory for new models.
    pub fn restart(&mut self, data: Data) -> bool {
        let had_models = self.models.take().is_some();
        self.zero_tallies();
        self.findings.totals = IncidentCounts::default();
        (self.allocating_at, self.syscall, self.heap_end) = (None, None, None);
        self.rewind(data);
        !had_models || self.reserve(0)
    }

    /// Sees to it that this many probes can be added.
    pub fn reserve(&mut self, probes: usize) -> bool {
        if self.models.is_none() {
            self.models = MemoryModel::new().zip(Predictor::new());
        }
        let Findings {
            probes: known,
            tallies,
            ..
        } = &mut self.findings;
        self.models.is_some()
            && known.try_reserve(probes).is_ok()
            && (tallies.try_reserve(known.len() + probes - tallies.len())).is_ok()
    }
}

impl<A: Allocator> Logs<A> {
    pub fn next_number(&self) -> u32 {
        self.findings.probes.len() as u32
    }

    pub fn add_probe(&mut self, address: u64, kind: ProbeKind) {
        self.findings.probes.push(KnownProbe {
            address,
            kind,
            tally: None,
        });
    }

    /// Call it when the copies are thrown away.
    pub fn forget_probes(&mut self) {
        self.findings.tallies.clear();
        self.findings.probes.clear();
    }

    pub fn cool_models(&mut self) {
        if let Some((memory, predictor)) = &mut self.models {
            memory.empty_first_level();
            predictor.forget();
        }
    }

    /// Counts each probe's incidents from 0 again. The totals stay as they are.
    pub fn zero_tallies(&mut self) {
        (self.findings.tallies.iter_mut()).for_each(|it| it.1 = IncidentCounts::default());
    }

    pub fn totals(&self) -> Weights {
        let counts = Incident::ALL.into_iter().zip(self.findings.totals);
        let weights = counts.map(|(it, count)| Weights::of(Work::Incident(it)) * count);
        weights.sum()
    }

    /// Tells `visit` a position that is its own, the address, the kind and the number of some incidents.
    pub fn visit_incidents(&self, mut visit: impl FnMut(usize, u64, Work, u64)) {
        for (position, (address, counts)) in self.findings.tallies.iter().enumerate() {
            for (at, count) in counts.iter().enumerate().filter(|it| *it.1 > 0) {
                let work = Work::Incident(Incident::ALL[at]);
                visit(position * counts.len() + at, *address, work, *count);
            }
        }
    }

    /// Empties the logs. The thread must not be running in the cache.
    pub fn rewind(&mut self, data: Data) {
        self.read = [0; 2];
        for log in [Log::Values, Log::Branches] {
            data.set(log.cursor(), data.layout.log(log));
        }
    }

    /// Reads what has been logged since the last call, even while the thread runs. `None` if memory has
    /// run out. A command can write to its logs, so any contents must be harmless.
    pub fn catch_up(&mut self, data: Data) -> Option<()> {
        let [values, branches] = [Log::Values, Log::Branches].map(|log| {
            let (start, read) = (data.layout.log(log), &mut self.read[log as usize]);
            let end = data.get(log.cursor()).wrapping_sub(start).min(LOG_ROOM) as usize / 8;
            let unread = data.words_at(start, end).get(*read..).unwrap_or_default();
            *read = end;
            unread
        });
        let Some((_, predictor)) = &mut self.models else {
            return Some(());
        };
        let parts = |it: u64| (it as u32, (it >> 32) as u32 & 0xff_ffff, it >> 56 & 1 != 0);
        predictor.follow_directions(branches.iter().map(Word::peek).map(parts), |number| {
            self.findings.note(number, Incident::Misprediction, 1)
        });
        let mut records = values.as_chunks::<2>().0;
        loop {
            records = self.follow_accesses(records)?;
            let Some([_, tag]) = records.first() else {
                return Some(());
            };
            let number = tag.peek() as u32 & !SPECIAL_TAG;
            let probe = self.findings.probes.get(number as usize);
            let kind = probe.map_or(ProbeKind::Access, |it| it.kind);
            let (own, rest) = records.split_at(kind.values().clamp(1, records.len()));
            let value = |at: usize| own.get(at).map_or(0, |it| it[0].peek());
            self.follow(number, kind, std::array::from_fn(value))?;
            records = rest;
        }
    }

    /// Returns the records from the first that is not a plain access on.
    #[inline(never)]
    fn follow_accesses<'a>(&mut self, records: &'a [[Word; 2]]) -> Option<&'a [[Word; 2]]> {
        let (memory, findings) = (&mut self.models.as_mut()?.0, &mut self.findings);
        for (at, [address, tag]) in records.iter().enumerate() {
            let (address, tag) = (address.peek(), tag.peek() as u32);
            if tag & SPECIAL_TAG != 0 {
                return Some(&records[at..]);
            } else if !memory.is_sure_to_hit(address) {
                memory.access(address, |it| findings.note(tag, it, 1))?;
            }
        }
        Some(&[])
    }

    fn follow(
        &mut self,
        number: u32,
        kind: ProbeKind,
        values: [u64; ProbeKind::MAX_VALUES],
    ) -> Option<()> {
        let (memory, predictor) = self.models.as_mut()?;
        let mut note = |incident, count| self.findings.note(number, incident, count);
        let [first, rest @ ..] = values;
        match kind {
            ProbeKind::Access | ProbeKind::Direction { .. } => {}
            ProbeKind::Target { key } => {
                // The rest of an address depends on where its file is loaded.
                if predictor.misses_target(key, first % PAGE_BYTES) {
                    note(Incident::Misprediction, 1);
                }
            }
            ProbeKind::Repetition {
                element_bytes,
                operands,
            } => {
                let bytes = first.saturating_mul(element_bytes.into());
                let lines = bytes.min(LONGEST_REPETITION).div_ceil(LINE_BYTES);
                note(Incident::RepeatedLine, lines * u64::from(operands));
                for offset in (0..lines).map(|it| it * LINE_BYTES) {
                    for start in &rest[..operands.into()] {
                        memory.access(start.wrapping_add(offset), |it| note(it, 1))?;
                    }
                }
            }
            ProbeKind::Syscall => {
                note(Incident::KernelEntry, 1);
                self.syscall = Some(values);
            }
            ProbeKind::SyscallResult => {
                if let Some(call) = self.syscall.take().filter(|_| first.cast_signed() >= 0) {
                    follow_mappings(memory, &mut self.heap_end, call, first);
                }
            }
            ProbeKind::Allocation { factors } => {
                if self.allocating_at.is_none_or(|outer| first > outer) {
                    self.allocating_at = Some(first);
                    note(Incident::Allocation, 1);
                    // No allocator grants a request that overflows.
                    let mut factors = rest[..factors.into()].iter();
                    let bytes = factors.try_fold(1, |it: u64, factor| it.checked_mul(*factor));
                    note(
                        Incident::AllocatedByte,
                        bytes.filter(|it| it >> 48 == 0).unwrap_or(0),
                    );
                }
            }
            ProbeKind::Return => _ = self.allocating_at.take_if(|outer| first >= *outer),
        }
        Some(())
    }
}

impl<A: Allocator> Findings<A> {
    #[inline]
    fn note(&mut self, number: u32, incident: Incident, count: u64) {
        let Some(probe) = self.probes.get_mut(number as usize) else {
            return;
        };
        let tally = *probe.tally.get_or_insert_with(|| {
            (self.tallies).push((probe.address, IncidentCounts::default()));
            self.tallies.len() as u32 - 1
        });
        for counts in [&mut self.tallies[tally as usize].1, &mut self.totals] {
            counts[incident as usize] = counts[incident as usize].wrapping_add(count);
        }
    }
}

/// Tells the model of the pages that a system call which has succeeded has made new, or taken away.
fn follow_mappings<A: Allocator>(
    memory: &mut MemoryModel<A>,
    heap_end: &mut Option<u64>,
    [number, start, length, third]: [u64; ProbeKind::MAX_VALUES],
    result: u64,
) {
    let range = |start: u64, length| start..start.saturating_add(length);
    match c_long::from(number as u32) {
        libc::SYS_mmap => memory.map(range(result, length)),
        libc::SYS_munmap => memory.unmap(range(start, length)),
        libc::SYS_madvise if third as i32 == libc::MADV_DONTNEED => {
            memory.map(range(start, length))
        }
        libc::SYS_mremap => {
            if result != start {
                memory.unmap(range(start, length));
            }
            memory.map(result.saturating_add(length)..result.saturating_add(third));
        }
        libc::SYS_brk => {
            let end = result.next_multiple_of(PAGE_BYTES);
            match heap_end.replace(end) {
                Some(before) if before < end => memory.map(before..end),
                Some(before) => memory.unmap(end..before),
                None => {}
            }
        }
        _ => {}
    }
}
