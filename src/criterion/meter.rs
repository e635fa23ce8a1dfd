//! What a benchmark is counted with: a reader for its own thread, or a counter for all threads.

use std::cell::{Cell, RefCell};

use crate::counter::{Builder, Count, Counter, Missing, ReadPath, Reader};
use crate::error::{Error, Result};
use crate::event::Event;

#[derive(Debug)]
pub(super) enum Meter {
    Thread(Reader),
    Process(Box<ProcessMeter>),
}

/// It is never switched off, since a thread that starts at that moment could miss the switch.
#[derive(Debug)]
pub(super) struct ProcessMeter {
    counter: RefCell<Counter>,
    has_begun: Cell<bool>,
}

impl Meter {
    pub fn open(builder: Builder) -> Result<Self> {
        if !builder.targets_this_process() {
            return builder.reader().map(Self::Thread);
        }
        Ok(Self::Process(Box::new(ProcessMeter::open(builder)?)))
    }

    pub fn reader(&self) -> Option<&Reader> {
        match self {
            Self::Thread(reader) => Some(reader),
            Self::Process(_) => None,
        }
    }

    pub fn event(&self) -> Event {
        match self {
            Self::Thread(reader) => reader.event(),
            Self::Process(process) => process.counter.borrow().event(),
        }
    }

    /// Why other events were passed over, and last why its own is absent, if it is.
    pub fn absent(&self) -> Vec<Error> {
        match self {
            Self::Thread(reader) => reader.absent().to_vec(),
            Self::Process(process) => process.counter.borrow().absent().to_vec(),
        }
    }

    pub fn is_absent(&self) -> bool {
        match self {
            Self::Thread(reader) => reader.path() == ReadPath::Absent,
            Self::Process(process) => (process.counter.borrow().read())
                .is_ok_and(|count| count.missing() == Some(Missing::Absent)),
        }
    }

    pub fn caveats(&self) -> Vec<String> {
        let caveats = match self {
            Self::Thread(reader) => reader.caveats().to_vec(),
            Self::Process(process) => process.counter.borrow().caveats().to_vec(),
        };
        caveats.iter().map(ToString::to_string).collect()
    }

    /// Whether an empty sample always counts the same.
    pub fn is_corrected(&self) -> bool {
        self.reader().is_some_and(Reader::is_corrected)
    }
}

impl ProcessMeter {
    pub fn open(builder: Builder) -> Result<Self> {
        let mut counter = builder.open()?;
        counter.enable()?;
        Ok(Self {
            counter: counter.into(),
            has_begun: Cell::new(false),
        })
    }

    pub fn begin(&self) {
        self.has_begun.set(self.counter.borrow_mut().lap().is_ok());
    }

    pub fn end(&self) -> Count {
        let count = self.counter.borrow_mut().lap().ok();
        (count.filter(|_| self.has_begun.take())).unwrap_or(Count::none(Missing::ReadFailed))
    }
}
