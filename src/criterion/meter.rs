//! What a benchmark is counted with: a reader for its own thread or a counter for all threads, and the
//! thread's enclosure, which lasts from one `Criterion` to the next, as a pool of threads does.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use crate::counter::instrumented::{Attributor, Enclosure};
use crate::counter::{Builder, Count, Counter, Missing, ReadPath, Reader};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::sys::translate::Suspension;

#[derive(Debug)]
pub(super) enum Meter {
    Thread(Reader),
    Process(Box<ProcessMeter>),
}

/// Counts all threads. It is never switched off, since a thread that starts just then could miss that.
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

#[derive(Default)]
struct EnclosureState {
    /// Declared first, because it must end before the enclosure does.
    suspension: Option<Suspension>,
    enclosure: Option<Enclosure>,
}

thread_local! {
    static STATE: ManuallyDrop<RefCell<EnclosureState>> = ManuallyDrop::default();
}

/// Opens, resumes or renews the enclosure. Returns the threads that it does not count.
pub(super) fn enter_enclosure(attributor: Attributor) -> Vec<u32> {
    STATE.with(|state| {
        let mut state = state.borrow_mut();
        state.suspension = None;
        let enclosure = (state.enclosure).get_or_insert_with(|| Enclosure::open(attributor));
        enclosure.renew();
        enclosure.strangers().to_vec()
    })
}

/// Lets this thread run natively, since other code may time itself before the next `Criterion`.
pub(super) fn leave_enclosure() {
    STATE.with(|state| {
        let mut state = state.borrow_mut();
        if state.enclosure.is_some() {
            state.suspension.get_or_insert_with(Suspension::begin);
        }
    });
}

/// Lets all threads run natively, since another event would measure the translator.
pub(super) fn close_enclosure() {
    STATE.with(|state| drop(state.take()));
}
