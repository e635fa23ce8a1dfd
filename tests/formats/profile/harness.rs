//! What must hold for any bytes at all. The target in fuzz/ shares it.

use std::collections::HashSet;
use std::io::Cursor;

use pmcount::ErrorKind;
use pmcount::profile::{Profile, RecordKind};

/// Makes each chunk's guard and checksum right, so that mutations reach the code behind them.
pub fn repair(file: &mut [u8]) {
    let mut rest = file.get_mut(16..).unwrap_or_default();
    while let Some((head, after)) = rest.split_first_chunk_mut::<24>() {
        let [kind, thread, length] =
            [0, 1, 2].map(|field| u32::from_le_bytes(head.as_chunks().0[field]));
        let (payload, after) = after.split_at_mut(after.len().min(length as usize));
        head[12..16]
            .copy_from_slice(&(!kind.wrapping_add(thread).wrapping_add(length)).to_le_bytes());
        let shifted = payload
            .iter()
            .enumerate()
            .map(|(at, byte)| u64::from(*byte) << (at % 8 * 8));
        head[16..].copy_from_slice(&shifted.fold(0, u64::wrapping_add).to_le_bytes());
        rest = after;
    }
}

/// Whether the file was read to its end. Panics if the reader breaks a promise.
pub fn check(file: &[u8]) -> bool {
    let outcome = check_records(file)
        .inspect_err(|error| assert_eq!(error.kind(), ErrorKind::BadFile, "{error}"));
    let summary =
        Profile::from_reader(Cursor::new(file.to_vec())).and_then(|mut profile| profile.summary());
    let calls = summary.map(|summary| {
        summary
            .labels()
            .iter()
            .map(|label| label.calls())
            .sum::<u64>()
    });
    assert_eq!(calls.as_ref().ok(), outcome.as_ref().ok());
    outcome.is_ok()
}

/// Returns the number of spans.
fn check_records(file: &[u8]) -> pmcount::Result<u64> {
    let mut profile = Profile::from_reader(Cursor::new(file.to_vec()))?;
    let events = profile.events().len();
    let (mut open, mut spans, mut threads) = (HashSet::new(), 0, 0);
    while let Some(record) = profile.next_record()? {
        let _ = (record.label(), record.argument());
        assert_eq!(record.interval().len(), events);
        threads = threads.max(record.thread() + 1);
        let span = (record.thread(), record.span_id());
        if record.kind() == RecordKind::Begin {
            assert!(
                record
                    .parent_id()
                    .is_none_or(|id| open.contains(&(record.thread(), id)))
            );
            assert!(open.insert(span));
            spans += 1;
            continue;
        }
        assert!(open.remove(&span));
        for event in 0..events {
            let (own, total) = (record.self_amounts()[event], record.total_amounts()[event]);
            assert!(own.counted() <= total.counted());
            assert!(own.value().is_some() || total.value().is_none());
            assert!(record.kind() == RecordKind::End || own.value().is_none());
        }
    }
    assert!(open.is_empty() && threads <= profile.threads().len());
    Ok(spans)
}
