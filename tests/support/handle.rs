//! The four kinds of handle behind one `measure`, so that a test can cover them all.

use pmcount::{Builder, Count, Counter, Counts, Group, GroupReader, Reader, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Group,
    Reader,
    GroupReader,
}

pub enum Handle {
    Counter(Counter),
    Group(Group),
    Reader(Reader),
    GroupReader(Box<GroupReader>),
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Counter, Self::Group, Self::Reader, Self::GroupReader];
    pub const OF_SEVERAL: [Self; 2] = [Self::Group, Self::GroupReader];
    pub const READERS: [Self; 2] = [Self::Reader, Self::GroupReader];

    pub fn build(self, builder: Builder) -> Result<Handle> {
        match self {
            Self::Counter => builder.open().map(Handle::Counter),
            Self::Group => builder.group().map(Handle::Group),
            Self::Reader => builder.reader().map(Handle::Reader),
            Self::GroupReader => builder
                .group_reader()
                .map(Box::new)
                .map(Handle::GroupReader),
        }
    }

    #[track_caller]
    pub fn open(self, events: &str) -> Handle {
        self.build(Counter::builder(events)).unwrap()
    }
}

impl Handle {
    /// The count of each event.
    pub fn measure(&mut self, work: impl FnOnce()) -> Vec<Count> {
        match self {
            Self::Counter(counter) => vec![counter.measure(work).1],
            Self::Group(group) => each(&group.measure(work).1),
            Self::Reader(reader) => vec![reader.measure(work).1],
            Self::GroupReader(readers) => each(&readers.measure(work).1),
        }
    }

    /// The value of each event.
    pub fn values(&mut self, work: impl FnOnce()) -> Vec<Option<u64>> {
        self.measure(work)
            .iter()
            .map(|count| count.value())
            .collect()
    }
}

pub fn each(counts: &Counts) -> Vec<Count> {
    (0..counts.len()).map(|index| counts[index]).collect()
}
