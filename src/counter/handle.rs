//! Any kind of handle, for code that takes its events from the user.

use super::builder::Builder;
use super::count::{Caveat, Count, Counts};
use super::instrumented::Engine;
use super::ioctl::Group;
use super::reader::{Column, GroupReader, Reader, ReaderCore};
use crate::counter::undo::Confinement;
use crate::error::{Error, Result};
use crate::event::Event;
use crate::sys;

pub(crate) enum Handle {
    Reader(Box<Reader>),
    GroupReader(Box<GroupReader>),
    Group(Box<Group>),
}

impl Handle {
    /// Opens the handle with the cheapest read that can take the builder's events and options.
    pub fn open(builder: Builder) -> Result<Self> {
        builder.choose(|builder| match builder.suits_a_reader() {
            true => Self::open_reader(builder),
            false => Ok(Self::Group(builder.group()?.into())),
        })
    }

    /// Opens a `Reader` for one event, or a `GroupReader` for several.
    pub fn open_reader(builder: Builder) -> Result<Self> {
        Ok(match builder.events()?[..] {
            [_] => Self::Reader(builder.reader()?.into()),
            _ => Self::GroupReader(builder.group_reader()?.into()),
        })
    }

    /// What a reader is made of, or else the group.
    fn core(&self) -> Result<&ReaderCore, &Group> {
        match self {
            Self::Reader(reader) => Ok(reader.core()),
            Self::GroupReader(readers) => Ok(readers.core()),
            Self::Group(group) => Err(group),
        }
    }

    pub fn events(&self) -> Vec<Event> {
        (self.core().map_or_else(Group::events, |it| &it.events)).to_vec()
    }

    pub fn engine(&self) -> Option<Engine> {
        self.core().ok()?.engine
    }

    pub fn caveats(&self) -> &[Caveat] {
        (self.core()).map_or_else(Group::caveats, |it| &it.notes.caveats)
    }

    pub fn absent(&self) -> &[Error] {
        (self.core()).map_or_else(Group::absent, |it| &it.notes.absent)
    }

    /// Only readers have columns.
    pub fn columns(&self) -> &[Column] {
        self.core().map_or(&[], |it| &it.columns)
    }

    /// Keeps the thread on a type of core that counts the events, if not every type does.
    pub fn go_where_it_counts(&self) -> Option<Confinement> {
        self.core().ok()?.go_where_it_counts()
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
