//! The ways of counting that are compared, each opened afresh and measured once.

use std::hint::black_box;

use measureme::EventId;
use pmcount::{Counter, Fence, Profiler};

use crate::common::Result;
use crate::events::{Family, Named, list};
use crate::gauge::{Gauge, median};

#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    NoCounters,
    PeerGroup,
    Group,
    PeerUserRead,
    Reader(Fence),
    /// With no fence, it reads software events.
    GroupReader(Option<Fence>),
    PeerSpan(&'static str),
    Span(&'static str),
}

/// What each operation cost, where the subject has it.
#[derive(Clone, Copy, Default)]
pub struct Costs {
    pub start: Option<f64>,
    pub stop: Option<f64>,
    pub read: Option<f64>,
    pub first_read: Option<f64>,
    pub switch: Option<f64>,
}

#[cfg(target_arch = "aarch64")]
const FENCES: &[Fence] = &[Fence::None, Fence::Isb];
#[cfg(not(target_arch = "aarch64"))]
const FENCES: &[Fence] = &[
    Fence::None,
    Fence::Lfence,
    Fence::Mfence,
    Fence::Serialize,
    Fence::Cpuid,
];

impl Subject {
    /// Each peer comes before those that are compared with it.
    pub fn all(family: Family) -> Vec<Self> {
        let mut all = vec![Self::NoCounters, Self::PeerGroup, Self::Group];
        let span_event = match family {
            Family::Hardware => {
                all.push(Self::PeerUserRead);
                all.extend(FENCES.iter().map(|fence| Self::Reader(*fence)));
                all.extend(FENCES.iter().map(|fence| Self::GroupReader(Some(*fence))));
                "instructions:u"
            }
            Family::Software => {
                all.push(Self::GroupReader(None));
                "wall-time"
            }
        };
        all.extend([Self::PeerSpan(span_event), Self::Span(span_event)]);
        all
    }

    pub fn name(self) -> String {
        match self {
            Self::NoCounters => "no counters".into(),
            Self::PeerGroup => "perf-event2 Group, ioctl".into(),
            Self::Group => "pmcount Group, ioctl".into(),
            Self::PeerUserRead => "perf-event2 read_user, no fence".into(),
            Self::Reader(fence) => format!("pmcount Reader, fence {fence}"),
            Self::GroupReader(Some(fence)) => format!("pmcount GroupReader, fence {fence}"),
            Self::GroupReader(None) => "pmcount GroupReader, read(2)".into(),
            Self::PeerSpan(event) => format!("measureme span, {event}"),
            Self::Span(event) => format!("pmcount span, {event}"),
        }
    }

    pub fn peer(self) -> Option<Self> {
        match self {
            Self::Group | Self::GroupReader(None) => Some(Self::PeerGroup),
            Self::Reader(_) | Self::GroupReader(_) => Some(Self::PeerUserRead),
            Self::Span(event) => Some(Self::PeerSpan(event)),
            _ => None,
        }
    }

    /// The numbers of events to try, out of those `available`.
    pub fn sizes(self, available: usize) -> std::ops::RangeInclusive<usize> {
        match self {
            Self::NoCounters => 0..=0,
            Self::Reader(_) | Self::PeerSpan(_) | Self::Span(_) => 1..=1,
            _ => 1..=available,
        }
    }

    pub fn measure(self, gauge: &Gauge, events: &[Named]) -> Result<Costs> {
        let builder = || Counter::builder(&*list(events));
        let direct = |fence| {
            builder()
                .fence(fence)
                .require_rdpmc(true)
                .pin_to_core_type(true)
        };
        match self {
            Self::NoCounters => Ok(Costs {
                switch: gauge.context_switch(),
                ..Costs::default()
            }),
            Self::PeerGroup => peer_group(gauge, events),
            Self::Group => Ok(operate(
                gauge,
                Opens::Disabled,
                &mut builder().group()?,
                |group| group.enable().unwrap(),
                |group, ()| group.disable().unwrap(),
                Some(|group: &mut pmcount::Group| group.read()),
            )),
            Self::PeerUserRead => peer_user_read(gauge, events),
            Self::Reader(fence) => {
                let reader = direct(fence).reader()?;
                let costs = operate(
                    gauge,
                    Opens::Counting,
                    &mut (),
                    |_| reader.read(),
                    |_, start| reader.since(start),
                    Some(|_: &mut ()| reader.read()),
                );
                counted(costs, reader.measure(|| ()).1.value())
            }
            Self::GroupReader(fence) => {
                let readers = fence.map_or_else(builder, direct).group_reader()?;
                let costs = operate(
                    gauge,
                    Opens::Counting,
                    &mut (),
                    |_| readers.read(),
                    |_, start| readers.since(start),
                    Some(|_: &mut ()| readers.read()),
                );
                counted(costs, readers.measure(|| ()).1[0].value())
            }
            Self::PeerSpan(event) => {
                let directory = tempfile::tempdir()?;
                let counter = measureme::counters::Counter::by_name(event)?;
                let profiler =
                    measureme::Profiler::with_counter(directory.path().join("run"), counter)?;
                let label = profiler.alloc_string("span");
                let id = EventId::from_label(label);
                Ok(spans(gauge, || {
                    profiler.start_recording_interval_event(label, id, 0)
                }))
            }
            Self::Span(event) => {
                let file = tempfile::NamedTempFile::new()?;
                let profiler = Profiler::create(&file, event)?;
                let label = profiler.label("span");
                Ok(spans(gauge, || profiler.span(label)))
            }
        }
    }
}

/// A read that gives no count may have taken a short cut, so its cost is dropped.
fn counted(costs: Costs, count: Option<u64>) -> Result<Costs> {
    count
        .map(|_| costs)
        .ok_or_else(|| "its reads give no count here".into())
}

fn peer_group(gauge: &Gauge, events: &[Named]) -> Result<Costs> {
    let mut group = perf_event::Group::new()?;
    let members = events.iter().map(|event| group.add(&event.peer));
    let _members = members.collect::<std::io::Result<Vec<_>>>()?;
    Ok(operate(
        gauge,
        Opens::Disabled,
        &mut group,
        |group| group.enable().unwrap(),
        |group, ()| group.disable().unwrap(),
        Some(|group: &mut perf_event::Group| group.read()),
    ))
}

fn peer_user_read(gauge: &Gauge, events: &[Named]) -> Result<Costs> {
    let mut samplers = Vec::new();
    for event in events {
        let mut sampler = event.peer.clone().pinned(true).build()?.sampled(4096)?;
        sampler.enable()?;
        samplers.push(sampler);
    }
    let read = |_: &mut ()| {
        for sampler in &samplers {
            black_box(sampler.read_user().count());
        }
    };
    let costs = operate(
        gauge,
        Opens::Counting,
        &mut (),
        read,
        |state, ()| read(state),
        Some(read),
    );
    let counts = samplers.iter().map(|sampler| sampler.read_user().count());
    counted(costs, counts.min().flatten())
}

fn spans<Guard>(gauge: &Gauge, open: impl Fn() -> Guard) -> Costs {
    operate(
        gauge,
        Opens::Counting,
        &mut (),
        |_| open(),
        |_, guard| drop(guard),
        None::<fn(&mut ())>,
    )
}

#[derive(PartialEq)]
enum Opens {
    Disabled,
    Counting,
}

/// Reads and switches are measured while the handle counts.
fn operate<Handle, Started, Stopped, Reading>(
    gauge: &Gauge,
    opens: Opens,
    handle: &mut Handle,
    start: impl Fn(&mut Handle) -> Started,
    stop: impl Fn(&mut Handle, Started) -> Stopped,
    read: Option<impl Fn(&mut Handle) -> Reading>,
) -> Costs {
    let mut costs = Costs::default();
    let read = read.as_ref();
    let first_read = |handle: &mut Handle| read.map(|read| gauge.once(|| read(handle)));
    // A reader counts already, and its start is a read, which would leave the next one warm.
    let before_start = (opens == Opens::Counting).then(|| first_read(handle));
    let started = start(handle);
    costs.first_read = before_start.unwrap_or_else(|| first_read(handle));
    let reads = |_| read.map(|read| gauge.batch(|| read(handle)));
    costs.read = median((0..gauge.repeats()).filter_map(reads));
    costs.switch = gauge.context_switch();
    stop(handle, started);

    let bracket = |_| {
        let (started, starting) = gauge.call(|| start(handle));
        (starting, gauge.once(|| stop(handle, started)))
    };
    let (starts, stops): (Vec<_>, Vec<_>) = (0..gauge.repeats()).map(bracket).unzip();
    Costs {
        start: median(starts),
        stop: median(stops),
        ..costs
    }
}
