//! Whichever handle suits a builder best, behind one `measure`.

use crate::counter::instrumented::Engine;
use crate::counter::{Builder, Count, Counts, Group, GroupReader, HandleKind, Reader};
use crate::error::Result;
use crate::event::Event;
use crate::sys;

pub(super) enum Handle {
    Reader(Box<Reader>),
    GroupReader(Box<GroupReader>),
    Group(Box<Group>),
}

impl Handle {
    pub fn open(builder: Builder) -> Result<Self> {
        builder.choose(|builder| {
            Ok(match builder.fit() {
                HandleKind::Reader => Self::Reader(builder.reader()?.into()),
                HandleKind::GroupReader => Self::GroupReader(builder.group_reader()?.into()),
                HandleKind::Counter | HandleKind::Group => Self::Group(builder.group()?.into()),
            })
        })
    }

    pub fn events(&self) -> Vec<Event> {
        match self {
            Self::Reader(reader) => vec![reader.event()],
            Self::GroupReader(readers) => readers.events().to_vec(),
            Self::Group(group) => group.events().to_vec(),
        }
    }

    pub fn engine(&self) -> Option<Engine> {
        match self {
            Self::Reader(reader) => reader.engine(),
            Self::GroupReader(readers) => readers.engine(),
            Self::Group(_) => None,
        }
    }

    /// The machine's caveats, and why events that were named are not counted.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let (caveats, absent) = match self {
            Self::Reader(reader) => (reader.caveats(), reader.absent()),
            Self::GroupReader(readers) => (readers.caveats(), readers.absent()),
            Self::Group(group) => (group.caveats(), group.absent()),
        };
        let caveats = caveats.iter().map(ToString::to_string);
        caveats.chain(absent.iter().map(ToString::to_string))
    }

    /// Runs `region`, and hands `record` each event's position and count. With no `record` this is
    /// a warm-up, which warms the bracket too unless that is slow.
    ///
    /// Every arm goes through `run_inside`, so the region is compiled once, and its captures and
    /// result are hidden from the optimizer at no cost in instructions.
    pub fn measure<T>(
        &mut self,
        region: impl FnOnce() -> T,
        record: Option<&mut dyn FnMut(usize, Count)>,
    ) -> T {
        let (output, counts): (T, Counts) = match self {
            _ if record.is_none() && self.engine().is_some_and(Engine::is_slow) => {
                return sys::run_inside(region, |region| (region.run(), ())).0;
            }
            Self::Reader(reader) => {
                let (output, count) = reader.measure(region);
                if let Some(record) = record {
                    record(0, count);
                }
                return output;
            }
            Self::GroupReader(readers) => readers.measure(region),
            Self::Group(group) => sys::run_inside(region, |region| group.measure(|| region.run())),
        };
        if let Some(record) = record {
            counts
                .iter()
                .enumerate()
                .for_each(|(at, (_, count))| record(at, count));
        }
        output
    }
}
