//! Reading `.mm_profdata` files with known content, and damaged ones. `real_rustc.rs` has rustc's own.

use std::io::Cursor;

use pmcount::profile::{Profile, RecordKind, Warning};
use pmcount::{ErrorKind, Unit};

use crate::common::{Folder, Run};

const METADATA_ID: u64 = 100_000_001;
const FIRST_ADDRESS_ID: u64 = METADATA_ID + 2;
const INSTANT: u64 = (1 << 48) - 1;
const INSTRUCTIONS: &str = r#"{ "start_time": 1, "process_id": 42, "cmd": "rustc caf\u{e9}\'s\\u{.rs ",
    "counter": { "name": "instructions:u", "units": [["instructions", 1]] } }"#;

/// Writes the format without measureme, which refuses to write what is wrong.
struct File {
    version: u32,
    /// Events, strings and the index.
    streams: [Vec<u8>; 3],
}

impl File {
    fn new(version: u32, metadata: &str) -> Self {
        let streams =
            [b"MMES", b"MMSD", b"MMSI"].map(|magic| [*magic, version.to_le_bytes()].concat());
        let mut file = Self { version, streams };
        let address = file.string(metadata) - FIRST_ADDRESS_ID;
        let entry = [file.id(METADATA_ID), file.id(address)].concat();
        file.streams[2].extend(entry);
        file
    }

    fn id(&self, id: u64) -> Vec<u8> {
        id.to_le_bytes()[..if self.version == 8 { 4 } else { 8 }].to_vec()
    }

    fn reference(&self, id: u64) -> Vec<u8> {
        [vec![0xfe], self.id(id)].concat()
    }

    fn next_id(&self) -> u64 {
        FIRST_ADDRESS_ID + self.streams[1].len() as u64
    }

    fn string(&mut self, bytes: impl AsRef<[u8]>) -> u64 {
        let id = self.next_id();
        self.streams[1].extend(bytes.as_ref().iter().chain(&[0xff]));
        id
    }

    fn event(&mut self, title: u64, thread: u32, start: u64, end: u64) {
        self.event_of_kind("Query", title, thread, start, end);
    }

    fn event_of_kind(&mut self, kind: &str, title: u64, thread: u32, start: u64, end: u64) {
        let kind = self.string(kind);
        let upper = (start >> 32 << 16 | end >> 32) as u32;
        let tail = [thread, start as u32, end as u32, upper].map(u32::to_le_bytes);
        let event = [self.id(kind), self.id(title), tail.concat()].concat();
        self.streams[0].extend(event);
    }

    fn span(&mut self, title: &str, thread: u32, start: u64, end: u64) {
        let title = self.string(title);
        self.event(title, thread, start, end);
    }

    fn bytes(&self) -> Vec<u8> {
        let mut bytes = [*b"MMPD", self.version.to_le_bytes()].concat();
        for (tag, stream) in (0..).zip(&self.streams) {
            bytes.push(tag);
            bytes.extend((stream.len() as u32).to_le_bytes());
            bytes.extend(stream);
        }
        bytes
    }

    fn folded(&self) -> Run {
        Folder::with("any name", self.bytes()).run(["export", "--format", "folded", "any name"])
    }
}

fn sample(version: u32) -> File {
    let mut file = File::new(version, INSTRUCTIONS);
    let label = file.string("type_of");
    let title = file.string([file.reference(label), b"\x1emain\x1eT".to_vec()].concat());
    file.event(title, 3, 20, 50);
    file.span("hit", 3, 55, INSTANT);
    file.span("size", 3, 999, INSTANT - 1);
    file.span("llvm", 9, 1 << 40, (1 << 40) + 7);
    file.span("typeck", 3, 10, 110);
    file
}

fn open(bytes: Vec<u8>) -> pmcount::Result<Profile> {
    Profile::from_reader(Cursor::new(bytes))
}

#[test]
fn strings_nest_to_exactly_the_limit() {
    for (depth, status) in [(500, 0), (501, 1)] {
        let mut file = File::new(9, INSTRUCTIONS);
        let innermost = file.string("a");
        let title = (0..depth).fold(innermost, |inner, _| file.string(file.reference(inner)));
        file.event(title, 1, 0, 5);
        file.folded().exits(status);
    }
}

#[test]
fn both_versions_give_the_counter_threads_and_arguments() {
    for version in [8, 9] {
        let run = sample(version).folded().exits(0);
        assert_eq!(
            (&*run.stdout, &*run.stderr),
            ("llvm 7\ntypeck 70\ntypeck;type_of 30\n", "")
        );
        let mut profile = open(sample(version).bytes()).unwrap();
        let event = &profile.events()[0];
        assert_eq!(
            (event.name(), event.unit()),
            ("instructions:u", Unit::Count)
        );
        assert_eq!(profile.process_id(), 42);
        let mut arguments = Vec::new();
        while let Some(record) = profile.next_record().unwrap() {
            if record.kind() == RecordKind::End {
                arguments.extend(record.argument().map(|argument| argument.to_string()));
            }
        }
        assert_eq!(arguments, ["main, T"]);
        assert_eq!(
            Vec::from_iter(profile.threads().iter().map(|thread| thread.id())),
            [3, 9]
        );
    }
}

#[test]
fn a_file_that_names_no_counter_is_timed() {
    let file = File::new(8, r#"{"start_time": 0, "process_id": 1, "cmd": ""}"#);
    let profile = open(file.bytes()).unwrap();
    let event = &profile.events()[0];
    assert_eq!(
        (event.name(), event.unit()),
        ("wall-time", Unit::Nanoseconds)
    );
}

#[test]
fn text_that_analyzeme_would_complain_of_is_kept_quietly() {
    let mut file = File::new(9, INSTRUCTIONS);
    file.span("", 0, 0, 1);
    file.span("a\x1b", 0, 1, 3);
    file.span("b\x1e", 0, 3, 6);
    let run = file.folded().exits(0);
    assert_eq!(
        (&*run.stdout, &*run.stderr),
        ("\\u{} 1\na\\u{1b} 2\nb 3\n", "")
    );
}

#[test]
fn overlapping_spans_are_noted() {
    let mut file = File::new(9, INSTRUCTIONS);
    file.span("a", 0, 0, 10);
    file.event(17, 0, 5, 25);
    let run = file.folded().exits(0).notes("without nesting: 1;");
    assert_eq!(run.stdout, "<unknown> 20\na 10\n");
}

#[test]
fn only_running_a_query_is_a_call_of_it() {
    let mut file = File::new(9, INSTRUCTIONS);
    let typeck = file.string("typeck");
    for (kind, title, start, end) in [
        ("IncrementalResultHashing", typeck, 5, 8),
        ("Query", typeck, 0, 10),
        ("IncrementalLoadResult", typeck, 10, 30),
        ("QueryBlocked", typeck, 30, 60),
        ("IncrementalResultHashing", typeck, 60, 100),
        ("IncrementalLoadResult", 17, 100, 105),
    ] {
        file.event_of_kind(kind, title, 0, start, end);
    }
    let folder = Folder::with("p", file.bytes());
    folder
        .run(["export", "--format", "measureme", "p", "-o", "q"])
        .exits(0);
    for name in ["p", "q"] {
        let summary = Profile::open(folder.path(name)).unwrap().summary().unwrap();
        let rows: Vec<_> = (summary.labels().iter())
            .map(|row| (row.label(), row.calls(), row.self_amounts()[0].counted()))
            .collect();
        assert_eq!(rows, [("typeck", 1, 100), ("<unknown>", 0, 5)]);
        let report = folder.run(["report", name]).exits(0);
        assert_eq!((report.row("typeck")[1], &*report.stderr), ("1", ""));
    }
    let noise = folder.run(["aggregate", "--json", "p", "q"]).json();
    assert_eq!(noise["events"][0]["labels"][0]["calls"]["max"], 1);
}

#[test]
fn hits_count_once_whether_single_or_summed() {
    let mut file = File::new(9, INSTRUCTIONS);
    let [typeck, type_of] = ["typeck", "type_of"].map(|label| file.string(label));
    for (kind, title, start, end) in [
        ("QueryCacheHit", type_of, 3, INSTANT),
        ("QueryCacheHit", type_of, 4, INSTANT),
        ("Query", typeck, 0, 10),
        ("QueryCacheHitCount", type_of, 2, INSTANT - 1),
        ("QueryCacheHitCount", typeck, 500, INSTANT - 1),
    ] {
        file.event_of_kind(kind, title, 0, start, end);
    }
    let folder = Folder::with("p", file.bytes());
    (folder.run(["export", "--format", "measureme", "p", "-o", "q"])).exits(0);
    for name in ["p", "q"] {
        let report = folder.run(["report", name]).exits(0);
        assert_eq!(report.row("typeck")[1..4], ["1", "500", "10"]);
        assert_eq!(report.row("type_of")[1..4], ["0", "2", "0"]);
        let tree = folder.run(["report", "--tree", name]);
        tree.prints("\n  type_of").notes("leaves out: 500;");
    }
}

#[test]
fn a_file_that_lacks_its_last_pages_is_cut_short() {
    let page =
        |tag: u8, bytes: &[u8]| [&[tag][..], &(bytes.len() as u32).to_le_bytes(), bytes].concat();
    let mut file = File::new(9, INSTRUCTIONS);
    let address = file.string("typeck") - FIRST_ADDRESS_ID;
    let entry = |id: u64| [id, address].map(u64::to_le_bytes).concat();
    // A full page of the index, and one of events that it does not name.
    file.streams[2].extend((0..16_382).flat_map(entry));
    (0..8191).for_each(|at| file.event(20_000, 0, at, at + 1));
    let mut bytes = file.bytes();
    let last_event = &file.streams[0][file.streams[0].len() - 32..];
    for next in [
        page(0, last_event),
        page(1, b"name\xff"),
        page(2, &entry(16_382)),
    ] {
        assert_eq!(open(bytes.clone()).unwrap().warnings(), [Warning::CutShort]);
        bytes.extend(next);
    }
    assert_eq!(open(bytes).unwrap().warnings(), []);
}

#[test]
fn each_kind_of_damage_gets_its_own_error() {
    let with_title = |title: fn(&mut File) -> u64| {
        let mut file = File::new(9, INSTRUCTIONS);
        let title = title(&mut file);
        file.event(title, 0, 0, 1);
        file
    };
    let doubling = |file: &mut File| {
        let leaf = file.string("");
        (0..80).fold(leaf, |id, _| file.string(file.reference(id).repeat(2)))
    };
    let mut backwards = sample(9);
    backwards.span("a", 0, 2, 1);
    let mut partial_event = sample(9);
    partial_event.streams[0].pop();
    for (file, message) in [
        (sample(10), "format version 10"),
        (sample(7), "format version 7"),
        (File::new(9, "{"), "metadata"),
        (backwards, "ends before it starts"),
        (partial_event, "cut short"),
        (with_title(|_| u64::MAX), "a label is missing"),
        (with_title(|file| file.string([0xc3])), "not UTF-8"),
        (
            with_title(|file| file.string(file.reference(file.next_id()))),
            "includes itself",
        ),
        (with_title(doubling), "expand"),
    ] {
        let run = file.folded().exits(1).notes(message);
        assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
    }
}

#[test]
fn every_truncation_is_an_error() {
    let bytes = sample(9).bytes();
    for length in 4..bytes.len() {
        let error = open(bytes[..length].to_vec()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadFile);
        assert!(error.to_string().contains("cut short"), "{length}: {error}");
    }
}

#[test]
fn random_damage_is_read_or_refused() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut readable = 0;
    for _ in 0..50_000 {
        let mut bytes = sample(random.u32(8..=9)).bytes();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(4..bytes.len());
            bytes[at] = [0, 0x1e, 0xfe, 0xff, bytes[at] ^ 1, random.u8(..)][random.usize(..6)];
        }
        match open(bytes).and_then(|mut profile| profile.summary()) {
            Ok(_) => readable += 1,
            Err(error) => assert_eq!(error.kind(), ErrorKind::BadFile, "{error}"),
        }
    }
    assert!((1000..49_000).contains(&readable), "{readable}");
}
