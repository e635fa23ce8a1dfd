//! Writes profiles with known numbers. It follows docs/formats.md and shares no
//! code with the library.
//!
//! ```ignore
//! let mut file = ProfileFile::counting(&["instructions:u"]);
//! let main = file.thread("main");
//! let outer = file.begin(main, "outer", [0]); // running totals, one for each event
//! file.span(main, "inner", [10], [30]);
//! file.end(outer, [100]);
//! let bytes = file.finish(); // outer: self 80, total 100
//! ```

#![allow(dead_code, reason = "each test target uses a part")]

use std::collections::HashMap;

pub const CPU: &str = "Test CPU";
pub const PROCESS_ID: u32 = 4242;
/// The kernel's id for thread 0. Later threads count up from it.
pub const FIRST_THREAD_ID: u32 = 5000;
pub const KEY: u32 = 7;

/// The kinds of chunk.
pub mod kind {
    pub const HEADER: u32 = 1;
    pub const LABELS: u32 = 2;
    pub const THREAD_START: u32 = 3;
    pub const RECORDS: u32 = 4;
    pub const THREAD_END: u32 = 5;
    pub const FINISH: u32 = 6;
    pub const PARENT: u32 = 7;
}

pub const VERSION_OFFSET: usize = 12;
const COUNTING: u32 = 1 << 4;
const EPOCH: u32 = 1 << 5;
const REASON_LOST: u32 = 1;
const CHUNK_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub struct Event<'a> {
    name: &'a str,
    path: &'a str,
    flags: u32,
}

impl<'a> Event<'a> {
    /// Like `instructions:u`: the calibration is taken off, and it can be lost.
    pub const fn corrected(name: &'a str) -> Self {
        Self {
            name,
            path: "rdpmc",
            flags: 1 | 2,
        }
    }

    /// Like `cycles:u`: it can be lost.
    pub const fn hardware(name: &'a str) -> Self {
        Self {
            name,
            path: "rdpmc",
            flags: 2,
        }
    }

    /// Like `page-faults:u`.
    pub const fn software(name: &'a str) -> Self {
        Self {
            name,
            path: "read(2)",
            flags: 0,
        }
    }

    /// Like `wall-time`, in nanoseconds.
    pub const fn time(name: &'a str) -> Self {
        Self {
            name,
            path: "clock",
            flags: 4,
        }
    }
}

/// What the profiler adds to one event. Edges are: begin, begin with an argument, end.
#[derive(Clone, Copy, Debug, Default)]
pub struct Costs {
    pub between: [[u64; 3]; 3],
    /// A flush after each edge, and then making a label.
    pub pause: [u64; 4],
}

impl Costs {
    /// The same between any two edges, and nothing for a pause.
    pub const fn flat(cost: u64) -> Self {
        Self {
            between: [[cost; 3]; 3],
            pause: [0; 4],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Call,
    Blocked,
    Hit,
}

#[derive(Clone, Copy, Debug)]
pub enum Argument<'a> {
    Number(u64),
    Text(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Thread(pub u32);

#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub thread: Thread,
    pub id: u64,
}

#[derive(Clone)]
struct Stream {
    words: u64,
    status: u32,
    fails_next: bool,
}

#[derive(Clone)]
pub struct ProfileFile {
    bytes: Vec<u8>,
    events: usize,
    labels: HashMap<String, u32>,
    new_labels: Vec<u8>,
    streams: Vec<Stream>,
    /// The records that no chunk holds yet, their thread, and where each begin or end stops in them.
    records: Vec<u8>,
    records_thread: Thread,
    new_boundaries: Vec<usize>,
    boundaries: Vec<usize>,
}

impl ProfileFile {
    /// A profile of [corrected](Event::corrected) events.
    pub fn counting(names: &[&str]) -> Self {
        Self::new(
            &names
                .iter()
                .copied()
                .map(Event::corrected)
                .collect::<Vec<_>>(),
        )
    }

    pub fn new(events: &[Event<'_>]) -> Self {
        Self::with_caveats(events, &[])
    }

    pub fn with_caveats(events: &[Event<'_>], caveats: &[&str]) -> Self {
        let mut header = [PROCESS_ID, KEY].map(u32::to_le_bytes).concat();
        header.extend(text(CPU));
        header.extend((events.len() as u32).to_le_bytes());
        for event in events {
            header.extend(
                [
                    text(event.name),
                    text(event.path),
                    event.flags.to_le_bytes().to_vec(),
                ]
                .concat(),
            );
        }
        header.extend((caveats.len() as u32).to_le_bytes());
        header.extend(caveats.iter().flat_map(|caveat| text(caveat)));
        Self {
            bytes: [
                &b"\x89pmcount\r\n\x1a\n\x01\0\0\0"[..],
                &chunk(kind::HEADER, 0, &header),
            ]
            .concat(),
            events: events.len(),
            labels: HashMap::from([("(unknown label)".to_owned(), 0)]),
            new_labels: Vec::new(),
            streams: Vec::new(),
            records: Vec::new(),
            records_thread: Thread(0),
            new_boundaries: Vec::new(),
            boundaries: Vec::new(),
        }
    }

    /// Starts a thread on which spans cost nothing. An empty name is no name.
    pub fn thread(&mut self, name: &str) -> Thread {
        self.thread_costing(name, &vec![Costs::default(); self.events])
    }

    pub fn thread_costing(&mut self, name: &str, costs: &[Costs]) -> Thread {
        self.start_thread(name, "", costs, COUNTING)
    }

    /// Starts a thread whose readings all have no value.
    pub fn thread_without_counters(&mut self, name: &str, reason: &str) -> Thread {
        const REASON_ABSENT: u32 = 5;
        self.start_thread(
            name,
            reason,
            &vec![Costs::default(); self.events],
            REASON_ABSENT,
        )
    }

    fn start_thread(&mut self, name: &str, failure: &str, costs: &[Costs], status: u32) -> Thread {
        let thread = Thread(self.streams.len() as u32);
        let mut payload = [
            (FIRST_THREAD_ID + thread.0).to_le_bytes().to_vec(),
            text(name),
            text(failure),
        ]
        .concat();
        for Costs { between, pause } in costs {
            payload.extend(
                between
                    .iter()
                    .flatten()
                    .chain(pause)
                    .flat_map(|cost| cost.to_le_bytes()),
            );
        }
        self.raw_chunk(kind::THREAD_START, thread, &payload);
        self.streams.push(Stream {
            words: 0,
            status,
            fails_next: false,
        });
        thread
    }

    pub fn end_thread(&mut self, thread: Thread) {
        self.raw_chunk(kind::THREAD_END, thread, &[]);
    }

    /// The index of a label, which is defined if it is new.
    pub fn label(&mut self, label: &str) -> u32 {
        if !self.labels.contains_key(label) {
            self.labels
                .insert(label.to_owned(), self.labels.len() as u32);
            self.new_labels.extend(text(label));
        }
        self.labels[label]
    }

    pub fn begin(&mut self, thread: Thread, label: &str, reading: impl AsRef<[u64]>) -> Span {
        let tag = self.label(label) << 3;
        self.raw_record(thread, tag, None, reading)
    }

    pub fn begin_with(
        &mut self,
        thread: Thread,
        label: &str,
        argument: Argument<'_>,
        reading: impl AsRef<[u64]>,
    ) -> Span {
        self.begin_as(Role::Call, thread, label, Some(argument), reading)
    }

    pub fn begin_as(
        &mut self,
        role: Role,
        thread: Thread,
        label: &str,
        argument: Option<Argument<'_>>,
        reading: impl AsRef<[u64]>,
    ) -> Span {
        if role != Role::Call {
            self.bytes[VERSION_OFFSET] = 2;
        }
        let tag = ((role as u32) << 24 | self.label(label)) << 3;
        let (kind, word) = match argument {
            None => (0, None),
            Some(Argument::Number(number)) => (1, Some(number)),
            Some(Argument::Text(text)) => (
                2,
                Some(u64::from(KEY) << 32 | u64::from(self.label(text) << 3)),
            ),
        };
        self.raw_record(thread, tag | kind, word, reading)
    }

    pub fn hit(
        &mut self,
        thread: Thread,
        label: &str,
        argument: Option<Argument<'_>>,
        reading: impl AsRef<[u64]>,
    ) {
        let hit = self.begin_as(Role::Hit, thread, label, argument, &reading);
        self.end(hit, reading);
    }

    /// Gives the thread's innermost span the next parent's number, from 0.
    pub fn parent(&mut self, thread: Thread) {
        self.bytes[VERSION_OFFSET] = 2;
        self.raw_chunk(kind::PARENT, thread, &[]);
    }

    /// The thread's next span names the parent with this number.
    pub fn under(&mut self, thread: Thread, parent: u32) {
        self.raw_record(thread, parent << 3 | 6, None, vec![0; self.events]);
    }

    /// Spans may end in any order, or not at all.
    pub fn end(&mut self, span: Span, reading: impl AsRef<[u64]>) {
        self.raw_record(span.thread, (span.id << 3) as u32 | 3, None, reading);
    }

    /// A span with none inside it.
    pub fn span(
        &mut self,
        thread: Thread,
        label: &str,
        from: impl AsRef<[u64]>,
        to: impl AsRef<[u64]>,
    ) {
        let span = self.begin(thread, label, from);
        self.end(span, to);
    }

    /// The profiler's own work between two readings. `cause` is an index into [`Costs::pause`].
    pub fn pause(
        &mut self,
        thread: Thread,
        cause: u32,
        from: impl AsRef<[u64]>,
        to: impl AsRef<[u64]>,
    ) {
        self.raw_record(thread, cause << 3 | 4, None, from);
        self.raw_record(thread, 5, None, to);
    }

    /// Hardware events lose what lies between the thread's last reading and its next.
    pub fn lose(&mut self, thread: Thread) {
        self.streams[thread.0 as usize].status += EPOCH;
    }

    /// The thread's next reading has no value for hardware events, which lose both sides of it.
    pub fn fail_next_reading(&mut self, thread: Thread) {
        self.streams[thread.0 as usize].fails_next = true;
    }

    pub fn raw_record(
        &mut self,
        thread: Thread,
        tag: u32,
        argument: Option<u64>,
        reading: impl AsRef<[u64]>,
    ) -> Span {
        assert_eq!(
            reading.as_ref().len(),
            self.events,
            "a reading has a value for each event"
        );
        if thread != self.records_thread || self.records.len() >= CHUNK_BYTES {
            self.flush();
        }
        self.records_thread = thread;
        let stream = &mut self.streams[thread.0 as usize];
        let (id, mut status) = (stream.words, stream.status);
        if std::mem::take(&mut stream.fails_next) {
            status = status & !COUNTING | REASON_LOST;
            stream.status += EPOCH;
        }
        let head = u64::from(tag) << 32 | u64::from(status);
        for word in [head].iter().chain(&argument).chain(reading.as_ref()) {
            self.records.extend(word.to_le_bytes());
            stream.words += 1;
        }
        if tag & 7 <= 3 {
            self.new_boundaries.push(self.records.len());
        }
        Span { thread, id }
    }

    pub fn raw_chunk(&mut self, kind: u32, thread: Thread, payload: &[u8]) {
        self.flush();
        self.bytes.extend(chunk(kind, thread.0, payload));
    }

    /// Ends the current chunk of records.
    pub fn flush(&mut self) {
        if !self.new_labels.is_empty() {
            self.bytes.extend(chunk(
                kind::LABELS,
                0,
                &std::mem::take(&mut self.new_labels),
            ));
        }
        if !self.records.is_empty() {
            let start = self.bytes.len() + 24;
            self.boundaries
                .extend(self.new_boundaries.drain(..).map(|end| start + end));
            self.bytes.extend(chunk(
                kind::RECORDS,
                self.records_thread.0,
                &std::mem::take(&mut self.records),
            ));
        }
    }

    /// For each begin and end so far, the length of the shortest file that holds it.
    pub fn boundaries(&mut self) -> Vec<usize> {
        self.flush();
        self.boundaries.clone()
    }

    /// The whole file.
    pub fn finish(mut self) -> Vec<u8> {
        self.raw_chunk(kind::FINISH, Thread(0), &[]);
        self.bytes
    }

    /// The file as a crash leaves it, with no last chunk.
    pub fn cut_short(mut self) -> Vec<u8> {
        self.flush();
        self.bytes
    }
}

pub fn text(text: &str) -> Vec<u8> {
    [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat()
}

pub fn chunk(kind: u32, thread: u32, payload: &[u8]) -> Vec<u8> {
    let length = payload.len() as u32;
    let guard = !kind.wrapping_add(thread).wrapping_add(length);
    let checksum = payload.chunks(8).fold(0_u64, |sum, bytes| {
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        sum.wrapping_add(u64::from_le_bytes(word))
    });
    [
        &[kind, thread, length, guard].map(u32::to_le_bytes).concat(),
        &checksum.to_le_bytes()[..],
        payload,
    ]
    .concat()
}
