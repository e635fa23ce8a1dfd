//! A buffer that one thread appends to without a lock, while any thread may collect from it.
//!
//! Its `unsafe` code relies on three rules:
//!
//! 1. **Room.** The cursor never passes `LAST_START`, so the longest record always fits after it.
//! 2. **Publication.** The writer stores the end of each finished record in `published` with `Release`,
//!    and a consumer loads it with `Acquire`. A consumer reads only the words before that point.
//! 3. **Locking.** A consumer holds the `collected` lock while it reads. Without that lock the writer
//!    changes only words from `published` on, and moves `published` only forward.

use std::cell::{Cell, UnsafeCell};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The most values that one record holds.
pub(crate) const MAX_RECORD_VALUES: usize = 16;
/// A head word, an argument and the values.
const LONGEST_RECORD: usize = 2 + MAX_RECORD_VALUES;
/// The buffer's size in words. It is small under Miri, so that short tests fill the buffer many times.
const CAPACITY: usize = if cfg!(miri) { 256 } else { 8192 };
const LAST_START: usize = CAPACITY - LONGEST_RECORD;
/// Leaves room for the records that bracket a flush.
const FULL: usize = LAST_START - 4 * LONGEST_RECORD;

/// The side of a buffer that other threads see.
pub(crate) struct RecordConsumer {
    /// The end of the last complete record, which is also the writer's cursor.
    published: AtomicPtr<u64>,
    /// How many words consumers have been given already.
    collected: Mutex<usize>,
    words: Box<[UnsafeCell<u64>]>,
}

// SAFETY: by rules 2 and 3, no word is read by one thread while another writes it.
unsafe impl Sync for RecordConsumer {}

impl RecordConsumer {
    fn start(&self) -> *mut u64 {
        UnsafeCell::raw_get(self.words.as_ptr())
    }

    /// Passes `sink` the words that have not been collected yet.
    pub fn collect(&self, sink: impl FnOnce(&[u64])) {
        self.collect_locked(&mut self.lock(), sink);
    }

    fn lock(&self) -> MutexGuard<'_, usize> {
        self.collected
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn collect_locked(&self, collected: &mut usize, sink: impl FnOnce(&[u64])) {
        let published = (self.published.load(Ordering::Acquire).addr() - self.start().addr())
            / size_of::<u64>();
        // SAFETY: the words before `published` are complete (rule 2), and the writer cannot change them
        // while the caller holds the lock (rule 3).
        sink(&unsafe { std::slice::from_raw_parts(self.start(), published) }[*collected..]);
        *collected = published;
    }
}

/// The writer's side. A record is a 32-bit status, a 32-bit tag and then words, all little-endian.
pub(crate) struct RecordBuffer {
    /// Where the buffer counts as full, which is never past `LAST_START`.
    limit: Cell<*mut u64>,
    /// Added to the cursor's address, gives the bytes written since the buffer was made.
    bias: Cell<u32>,
    /// The word from which the next drain leaves records on the buffer, or 0.
    held: Cell<usize>,
    consumer: Arc<RecordConsumer>,
}

/// The end of a record that is written but not published.
#[repr(transparent)]
pub(crate) struct Full(*mut u64);

impl RecordBuffer {
    /// Offsets start at `first_offset`.
    pub fn new(first_offset: u32) -> Self {
        // Writing something other than zeros faults the pages in now, and not inside a measurement.
        let words = (0..CAPACITY).map(|_| UnsafeCell::new(u64::MAX)).collect();
        let consumer = Arc::new(RecordConsumer {
            published: AtomicPtr::default(),
            collected: Mutex::new(0),
            words,
        });
        let start = consumer.start();
        consumer.published.store(start, Ordering::Release);
        let bias = Cell::new(first_offset.wrapping_sub(start.addr() as u32));
        Self {
            limit: Cell::new(start.wrapping_add(FULL)),
            bias,
            held: Cell::new(0),
            consumer,
        }
    }

    pub fn consumer(&self) -> &Arc<RecordConsumer> {
        &self.consumer
    }

    #[inline(always)]
    fn cursor(&self) -> *mut u64 {
        self.consumer.published.load(Ordering::Relaxed)
    }

    /// Writes the parts of the next record that are known before the counters are read, so that they
    /// need not be kept in registers meanwhile.
    #[inline(always)]
    pub fn prepare(&self, tag: u32, argument: Option<u64>) {
        let record = self.cursor();
        // SAFETY: a record fits at the cursor (rule 1), and no consumer reads that far (rule 2).
        unsafe {
            record.cast::<u32>().add(1).write(tag.to_le());
            if let Some(argument) = argument {
                record.add(1).write(argument.to_le());
            }
        }
    }

    /// Completes and publishes the prepared record, and returns the low bits of its offset in bytes.
    /// One that fills the buffer is left for [`settle`](Self::settle).
    #[inline(always)]
    pub fn commit(
        &self,
        has_argument: bool,
        status: u32,
        values: impl IntoIterator<Item = u64>,
    ) -> Result<u32, Full> {
        self.commit_at(self.cursor(), has_argument, status, values)
    }

    /// Prepares and commits a record of one value, with no argument.
    #[inline(always)]
    pub fn append(&self, tag: u32, status: u32, value: u64) -> Result<u32, Full> {
        let record = self.cursor();
        // SAFETY: as in `prepare`.
        unsafe { record.cast::<u32>().add(1).write(tag.to_le()) };
        self.commit_at(record, false, status, [value])
    }

    /// `record` is the cursor.
    #[inline(always)]
    fn commit_at(
        &self,
        record: *mut u64,
        has_argument: bool,
        status: u32,
        values: impl IntoIterator<Item = u64>,
    ) -> Result<u32, Full> {
        // SAFETY: at most `LONGEST_RECORD` words are written. They fit at the cursor (rule 1), and no
        // consumer reads that far (rule 2).
        let end = unsafe {
            record.cast::<u32>().write(status.to_le());
            values.into_iter().take(MAX_RECORD_VALUES).fold(
                record.add(1 + usize::from(has_argument)),
                |at, value| {
                    at.write(value.to_le());
                    at.add(1)
                },
            )
        };
        if end > self.limit.get() {
            Err(Full(end))
        } else {
            Ok(self.publish(record, end))
        }
    }

    /// Publishes the record that filled the buffer, or drops it if publishing would break rule 1.
    pub fn settle(&self, Full(end): Full) -> u32 {
        let record = self.cursor();
        let fits = (record..=self.consumer.start().wrapping_add(LAST_START)).contains(&end);
        self.publish(record, if fits { end } else { record })
    }

    #[inline(always)]
    fn publish(&self, record: *mut u64, end: *mut u64) -> u32 {
        self.consumer.published.store(end, Ordering::Release);
        self.bias.get().wrapping_add(record.addr() as u32)
    }

    /// Makes `commit` report a full buffer once more than `words` further words are written.
    pub fn feign_full_after(&self, words: usize) {
        self.limit.set(
            self.consumer
                .start()
                .wrapping_add(FULL.min(self.len().saturating_add(words))),
        );
    }

    /// Undoes `feign_full_after`, and says whether one more record could really fill the buffer.
    pub fn is_nearly_full(&self) -> bool {
        self.limit.set(self.consumer.start().wrapping_add(FULL));
        self.len() + LONGEST_RECORD > FULL
    }

    fn len(&self) -> usize {
        (self.cursor().addr() - self.consumer.start().addr()) / size_of::<u64>()
    }

    /// Passes `sink` the words that have not been collected yet, and empties the buffer. Held records
    /// move to its start instead.
    pub fn drain(&self, sink: impl FnOnce(&[u64])) {
        let mut collected = self.consumer.lock();
        let (start, len) = (self.consumer.start(), self.len());
        let drained = Some(self.held.take())
            .filter(|held| *held > *collected)
            .unwrap_or(len);
        self.publish(start, start.wrapping_add(drained));
        self.consumer.collect_locked(&mut collected, sink);
        // SAFETY: `drained <= len`, because nothing else shortens the buffer. This thread holds the lock,
        // so it may change published words (rule 3).
        unsafe { start.copy_from(start.add(drained), len - drained) };
        self.bias.set(
            self.bias
                .get()
                .wrapping_add((drained * size_of::<u64>()) as u32),
        );
        self.publish(start, start.wrapping_add(len - drained));
        *collected = 0;
    }

    /// Counts offsets from the cursor on, starting at `first`.
    pub fn restart_offsets(&self, first: u32) {
        self.bias
            .set(first.wrapping_sub(self.cursor().addr() as u32));
    }

    /// Keeps the next record on the buffer until half a buffer of others has followed it.
    pub fn hold(&self) {
        if self.held.get() == 0 && self.len() > FULL / 2 {
            self.held.set(self.len());
        }
    }

    /// Lets `change` edit the tag and the argument of the record that `commit` gave `offset` for,
    /// unless it has been collected.
    pub fn amend(&self, offset: u32, change: impl FnOnce(&mut u32, &mut u64)) {
        let collected = self.consumer.lock();
        let first = self
            .bias
            .get()
            .wrapping_add(self.consumer.start().addr() as u32);
        let at = offset.wrapping_sub(first) as usize / size_of::<u64>();
        if *collected <= at && at + 2 <= self.len() {
            // SAFETY: both words are in the buffer, and this thread holds the lock (rule 3).
            let [head, argument] =
                unsafe { &mut *self.consumer.start().add(at).cast::<[u64; 2]>() };
            let status = u64::from_le(*head) as u32;
            let (mut tag, mut bits) = ((u64::from_le(*head) >> 32) as u32, u64::from_le(*argument));
            change(&mut tag, &mut bits);
            *head = (u64::from(tag) << 32 | u64::from(status)).to_le();
            *argument = bits.to_le();
        }
    }
}

pub(crate) fn words_as_bytes(words: &[u64]) -> &[u8] {
    // SAFETY: the same memory, in which there is no padding.
    unsafe { std::slice::from_raw_parts(words.as_ptr().cast(), size_of_val(words)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORDS: u64 = if cfg!(miri) { 400 } else { 100_000 };
    const COLLECTIONS: u64 = if cfg!(miri) { 200 } else { 2_000 };

    #[test]
    fn a_collector_and_the_writer_together_see_each_record_once() {
        let (buffer, seen) = (RecordBuffer::new(0), Mutex::new(Vec::new()));
        let keep = |words: &[u64]| {
            seen.lock()
                .unwrap()
                .extend(words.chunks(2).map(|record| u64::from_le(record[1])))
        };
        let consumer = Arc::clone(buffer.consumer());
        std::thread::scope(|scope| {
            scope.spawn(|| (0..COLLECTIONS).for_each(|_| consumer.collect(keep)));
            for number in 0..RECORDS {
                buffer.prepare(0, None);
                let committed = buffer.commit(false, 0, [number]);
                let is_full = committed.is_err();
                let offset = committed.unwrap_or_else(|full| buffer.settle(full));
                assert_eq!(u64::from(offset), number * 16);
                if is_full {
                    buffer.drain(keep);
                }
            }
        });
        buffer.drain(keep);
        assert!(seen.into_inner().unwrap().into_iter().eq(0..RECORDS));
    }

    #[test]
    fn held_and_amended_records_reach_a_collector_whole_and_in_order() {
        let (buffer, seen) = (RecordBuffer::new(0), Mutex::new(Vec::new()));
        let keep = |words: &[u64]| {
            let decode = |record: &[u64]| (u64::from_le(record[0]) >> 32, u64::from_le(record[1]));
            seen.lock().unwrap().extend(words.chunks(2).map(decode));
        };
        let (consumer, mut expected) = (Arc::clone(buffer.consumer()), Vec::new());
        std::thread::scope(|scope| {
            scope.spawn(|| (0..COLLECTIONS).for_each(|_| consumer.collect(keep)));
            for number in 0..RECORDS {
                buffer.hold();
                buffer.prepare(0, Some(number));
                let offset = buffer.commit(true, 0, []).unwrap_or_else(|full| {
                    let offset = buffer.settle(full);
                    buffer.drain(keep);
                    offset
                });
                // The closure is not called if the collector got there first.
                let mut record = (0, number);
                buffer.amend(offset, |tag, argument| {
                    (*tag, *argument) = (1, !*argument);
                    record = (1, !number);
                });
                expected.push(record);
            }
        });
        consumer.collect(keep);
        assert!(expected.iter().any(|(tag, _)| *tag == 1));
        assert!(seen.into_inner().unwrap() == expected);
    }

    #[test]
    fn a_writer_that_ignores_a_full_buffer_stays_inside_it() {
        let buffer = RecordBuffer::new(0);
        (0..CAPACITY).for_each(|_| {
            _ = buffer
                .commit(true, 0, 0..100)
                .map_err(|full| buffer.settle(full))
        });
        assert!((FULL..=LAST_START).contains(&buffer.len()));
    }
}
