//! The payloads that describe the run and each thread.

use super::chunk::{Flaw, Unpacker, put_text};
use super::records::{Edge, PauseCause};
use crate::event::Unit;
use crate::sys::MAX_VALUES;

const CORRECTED: u32 = 1;
const INTERRUPTIBLE: u32 = 2;
const NANOSECONDS: u32 = 4;

#[derive(Clone, Debug, Default)]
pub struct Header {
    pub pid: u32,
    /// The upper half of this profiler's own labels.
    pub key: u32,
    pub cpu: String,
    pub events: Vec<EventInfo>,
    pub caveats: Vec<String>,
}

/// An event that a profile recorded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventInfo {
    pub(crate) name: String,
    pub(crate) unit: Unit,
    pub(crate) path: String,
    pub(crate) is_corrected: bool,
    /// Whether it stops counting between epochs, as hardware does and a clock does not.
    pub(crate) is_interruptible: bool,
}

impl EventInfo {
    /// Its canonical name. It is text, as the machine that reads a profile may not know the event.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What its amounts are measured in.
    pub fn unit(&self) -> Unit {
        self.unit
    }

    /// How it was read, in words.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Whether the cost of each span is taken off, as it is for user-mode instructions and branches.
    /// Flushes are left out of every event.
    pub fn is_corrected(&self) -> bool {
        self.is_corrected
    }
}

#[derive(Clone, Debug)]
pub struct ThreadEntry {
    pub id: u32,
    pub name: String,
    /// Why the thread has no counts, or empty.
    pub failure: String,
    /// The profiler's own cost in each event.
    pub calibration: Vec<Calibration>,
    /// The position of each event that the thread could not open, and why.
    pub absences: Vec<(usize, String)>,
}

/// What the profiler itself adds to an event between two records.
#[derive(Clone, Copy, Debug, Default)]
pub struct Calibration {
    /// The cost by the earlier record's edge, and then the later one's.
    pub between: [[u64; Edge::COUNT]; Edge::COUNT],
    /// What a pause adds to that, beyond what its two readings cover.
    pub pause: [u64; PauseCause::COUNT],
}

impl Calibration {
    /// Every cost, in the order of the file.
    pub fn costs_mut(&mut self) -> impl Iterator<Item = &mut u64> {
        self.between.iter_mut().flatten().chain(&mut self.pause)
    }
}

impl Header {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [self.pid, self.key].map(u32::to_le_bytes).concat();
        put_text(&mut bytes, &self.cpu);
        bytes.extend((self.events.len() as u32).to_le_bytes());
        for event in &self.events {
            put_text(&mut bytes, &event.name);
            put_text(&mut bytes, &event.path);
            let flag = |flag, is_set| if is_set { flag } else { 0 };
            let flags = flag(CORRECTED, event.is_corrected)
                | flag(INTERRUPTIBLE, event.is_interruptible)
                | flag(NANOSECONDS, event.unit == Unit::Nanoseconds);
            bytes.extend(flags.to_le_bytes());
        }
        bytes.extend((self.caveats.len() as u32).to_le_bytes());
        self.caveats
            .iter()
            .for_each(|caveat| put_text(&mut bytes, caveat));
        bytes
    }

    pub fn decode(mut fields: Unpacker<'_>) -> Result<Self, Flaw> {
        let (pid, key, cpu) = (fields.u32()?, fields.u32()?, fields.text()?.to_owned());
        let events = fields.list(|fields| {
            let (name, path, flags) = (fields.text()?.into(), fields.text()?.into(), fields.u32()?);
            let unit = if flags & NANOSECONDS == 0 {
                Unit::Count
            } else {
                Unit::Nanoseconds
            };
            Ok(EventInfo {
                name,
                path,
                unit,
                is_corrected: flags & CORRECTED != 0,
                is_interruptible: flags & INTERRUPTIBLE != 0,
            })
        })?;
        if !(1..=MAX_VALUES).contains(&events.len()) {
            return Err(Flaw::Field);
        }
        let caveats = fields.list(|fields| fields.text().map(str::to_owned))?;
        Ok(Self {
            pid,
            key,
            cpu,
            events,
            caveats,
        })
    }
}

impl ThreadEntry {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = self.id.to_le_bytes().to_vec();
        put_text(&mut bytes, &self.name);
        put_text(&mut bytes, &self.failure);
        for mut calibration in self.calibration.iter().copied() {
            bytes.extend(calibration.costs_mut().flat_map(|cost| cost.to_le_bytes()));
        }
        if !self.absences.is_empty() {
            bytes.extend((self.absences.len() as u32).to_le_bytes());
        }
        for (event, reason) in &self.absences {
            bytes.extend((*event as u32).to_le_bytes());
            put_text(&mut bytes, reason);
        }
        bytes
    }

    pub fn decode(mut fields: Unpacker<'_>, events: usize) -> Result<Self, Flaw> {
        let (id, name, failure) = (fields.u32()?, fields.text()?.into(), fields.text()?.into());
        let mut calibration = vec![Calibration::default(); events];
        for cost in calibration.iter_mut().flat_map(Calibration::costs_mut) {
            *cost = fields.u64()?;
        }
        let absences = match fields.0 {
            [] => Vec::new(),
            _ => fields.list(|fields| Ok((fields.u32()? as usize, fields.text()?.to_owned())))?,
        };
        if absences.iter().any(|(event, _)| *event >= events) {
            return Err(Flaw::Field);
        }
        Ok(Self {
            id,
            name,
            failure,
            calibration,
            absences,
        })
    }
}
