//! Files that are cut short, damaged, foreign or newer.

use std::io::{self, Cursor, Read};

use pmcount::ErrorKind;
use pmcount::profile::{Profile, RecordKind, Warning};
use support::profile_file::{Event, ProfileFile, Thread, kind, text};

use super::harness::repair;
use super::program::Program;
use crate::allocations;

type Boundary = (usize, u64, Vec<Option<u64>>);

/// The begins and ends that are in the file, and the warnings.
fn read(file: &[u8]) -> pmcount::Result<(Vec<Boundary>, Vec<Warning>)> {
    allocations::within((1 << 20) + 4 * file.len(), || {
        let mut profile = Profile::from_reader(Cursor::new(file.to_vec()))?;
        let mut boundaries = Vec::new();
        while let Some(record) = profile.next_record()? {
            if record.kind() != RecordKind::Unfinished {
                boundaries.push((
                    record.thread(),
                    record.span_id(),
                    record.interval().to_vec(),
                ));
            }
        }
        Ok((boundaries, profile.warnings().to_vec()))
    })
}

#[track_caller]
fn assert_refused(file: &[u8], cause: &str) {
    let error = read(file).expect_err(cause);
    assert_eq!(error.kind(), ErrorKind::BadFile);
    assert!(
        error.to_string().contains(cause),
        "no {cause:?} in: {error}"
    );
}

fn end_of_header(file: &[u8]) -> usize {
    40 + u32::from_le_bytes(file[24..28].try_into().unwrap()) as usize
}

fn started() -> (ProfileFile, Thread) {
    let mut file = ProfileFile::counting(&["instructions:u"]);
    let thread = file.thread("");
    (file, thread)
}

#[test]
fn a_file_cut_at_any_byte_gives_its_whole_records_and_a_warning() {
    for seed in 0..4 {
        let mut file = Program::random(seed, 60).file;
        let (ends, file) = (file.boundaries(), file.finish());
        let (all, _) = read(&file).unwrap();
        assert_eq!(all.len(), ends.len());
        (0..end_of_header(&file))
            .for_each(|length| assert_refused(&file[..length], "holds no spans"));
        for length in end_of_header(&file)..file.len() {
            let whole = ends.partition_point(|end| *end <= length);
            assert_eq!(
                read(&file[..length]).unwrap(),
                (all[..whole].to_vec(), vec![Warning::CutShort]),
                "seed {seed}, {length} bytes"
            );
        }
    }
}

#[test]
fn zeros_from_any_byte_on_are_a_power_cut() {
    let mut file = Program::random(0, 60).file;
    let (ends, file) = (file.boundaries(), file.cut_short());
    let (all, _) = read(&file).unwrap();
    for length in end_of_header(&file)..=file.len() {
        let mut zeroed = file[..length].to_vec();
        zeroed.resize(file.len() + 4096, 0);
        let (found, warnings) = read(&zeroed).unwrap();
        // A record's own last zeros cannot be told from those that follow.
        let whole = ends.partition_point(|end| *end <= length);
        assert!(
            found.len() + 1 >= whole && all.starts_with(&found),
            "{length} bytes"
        );
        assert_eq!(warnings, [Warning::CutShort]);
    }
}

#[test]
fn damage_to_any_one_byte_is_an_error() {
    let file = Program::random(1, 40).file;
    for mut file in [file.clone().finish(), file.cut_short()] {
        for at in 0..file.len() {
            let sound = file[at];
            let flips = (0..8).map(|bit| sound ^ 1 << bit);
            for byte in flips.chain([0, 0xff]).filter(|byte| *byte != sound) {
                file[at] = byte;
                assert_eq!(
                    read(&file).err().map(|error| error.kind()),
                    Some(ErrorKind::BadFile),
                    "{byte:#x} at {at}"
                );
            }
            file[at] = sound;
        }
    }
}

#[test]
fn foreign_and_newer_files_are_named_as_such() {
    let file = started().0.finish();
    let as_text: Vec<u8> = file.iter().copied().filter(|byte| *byte != b'\r').collect();
    for foreign in [
        &b"\x7fELF\x02\x01\x01"[..],
        b"{}",
        b"\x89PNG\r\n\x1a\n",
        &[0; 4096],
        &as_text,
    ] {
        assert_refused(foreign, "not a pmcount profile");
    }
    for version in [3, u32::MAX] {
        let newer = [&file[..12], &version.to_le_bytes(), b"anything"].concat();
        assert_refused(&newer, &format!("format version {version}"));
    }
    assert_refused(&[&file[..], &file[..]].concat(), "out of place");
}

#[test]
fn claimed_sizes_allocate_nothing() {
    const EVENT_COUNT_AT: usize = 40 + 8 + 4 + support::profile_file::CPU.len();
    let sound = started().0.finish();
    let claims = [
        (24, 4 << 20, "holds no spans"),
        (24, u32::MAX, "length is impossible"),
        (48, u32::MAX, "malformed"),
        (EVENT_COUNT_AT, u32::MAX, "malformed"),
    ];
    for (at, size, cause) in claims {
        let mut file = sound.clone();
        file[at..at + 4].copy_from_slice(&size.to_le_bytes());
        repair(&mut file);
        assert_refused(&file, cause);
    }
    for events in [0, 17] {
        assert_refused(
            &ProfileFile::new(&vec![Event::software("e"); events]).finish(),
            "malformed",
        );
    }
}

#[test]
fn nonsense_with_good_checksums_is_an_error() {
    type Spoil = fn(&mut ProfileFile, Thread);
    let cases: [(&str, Spoil); 13] = [
        ("unknown kind", |file, thread| {
            file.raw_chunk(7, thread, &[])
        }),
        ("out of place", |file, thread| {
            file.raw_chunk(kind::HEADER, thread, &[])
        }),
        ("out of place", |file, thread| {
            file.raw_chunk(kind::FINISH, thread, &[1])
        }),
        ("not running", |file, _| {
            file.raw_chunk(kind::RECORDS, Thread(u32::MAX), &[1; 16])
        }),
        ("not running", |file, _| {
            file.raw_chunk(kind::THREAD_START, Thread(u32::MAX), &[])
        }),
        ("not running", |file, thread| {
            (0..2).for_each(|_| file.end_thread(thread))
        }),
        ("length is impossible", |file, thread| {
            file.raw_chunk(kind::RECORDS, thread, &[1; 8])
        }),
        ("length is impossible", |file, thread| {
            file.raw_chunk(kind::LABELS, thread, &text(&"x".repeat((1 << 20) + 1)))
        }),
        ("malformed", |file, thread| {
            file.raw_chunk(kind::LABELS, thread, &[1, 0, 0, 0, 0xff])
        }),
        ("malformed", |file, thread| {
            _ = file.raw_record(thread, 6, None, [0])
        }),
        ("malformed", |file, thread| file.pause(thread, 4, [0], [0])),
        ("never defined", |file, thread| {
            _ = file.raw_record(thread, 1 << 3, None, [0])
        }),
        ("not open", |file, thread| {
            let span = file.begin(thread, "twice", [0]);
            (0..2).for_each(|_| file.end(span, [0]));
        }),
    ];
    for (cause, spoil) in cases {
        let (mut file, thread) = started();
        spoil(&mut file, thread);
        assert_refused(&file.finish(), cause);
    }
}

#[test]
fn a_failed_read_is_an_error_for_good_and_not_the_end() {
    struct Failing;
    impl Read for Failing {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            Err(io::Error::from_raw_os_error(libc::EIO))
        }
    }
    let mut profile =
        Profile::from_reader(Cursor::new(started().0.cut_short()).chain(Failing)).unwrap();
    for _ in 0..2 {
        assert_eq!(profile.summary().unwrap_err().kind(), ErrorKind::Io);
    }
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(
        Profile::open(folder.path()).unwrap_err().kind(),
        ErrorKind::Io
    );
}
