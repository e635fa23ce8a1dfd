//! A host whose program is only a slice of bytes, for tests and fuzzing.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use allocator_api2::alloc::Global;

use super::allocators::SizeArguments;
use super::arch::{Assembler, BREAKPOINT, RegionRoutines, Routines, TrapKind};
use super::cache::{Cache, CodeRequest, Counting};
use super::host::{Host, NoCopy, Trust};
use super::layout::{Area, Data, Layout, TableSize, Word};
use super::weights::{Quantities, Work};

pub(super) const LAYOUT: Layout = Layout::at(0x5000_1000_0000);
/// RIP-relative operands of code here can be reached from the cache, and of code at `FAR` not.
pub(super) const NEAR: u64 = 0x5000_2000_0000 - 40;
pub(super) const FAR: u64 = 0x7000_0000_0000;
const DATA_BYTES: u64 = 3 << 20;

/// What a cache has written, from the start of each area.
#[derive(Default)]
pub(super) struct Written {
    pub stubs: Vec<u8>,
    pub copies: Vec<u8>,
}

pub(super) struct Image<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
    pub trust: Trust,
}

impl Image<'_> {
    /// Has a new cache copy the code at the first byte.
    pub fn translate(&self, kind: TrapKind, counting: Counting) -> Result<Written, NoCopy> {
        // Fresh pages for each cache would be most of a fuzzer's time.
        static WORDS: Mutex<Vec<Word>> = Mutex::new(Vec::new());
        let mut words = WORDS.lock().unwrap_or_else(PoisonError::into_inner);
        words.resize_with(DATA_BYTES as usize / 8, Word::default);
        let mut host = ImageHost {
            image: self,
            words: &words,
            written: Written::default(),
        };
        let tables = match self.trust {
            Trust::Revocable => TableSize::Small,
            Trust::Fixed | Trust::Checked => TableSize::Large,
        };
        let origin = LAYOUT.area(Area::Stubs).start;
        let mut code = Assembler::new(LAYOUT, origin);
        let routines = Routines::generate(&mut code, kind);
        RegionRoutines::generate(&mut code, &routines);
        host.write_code(origin, code.finish().map_err(|_| NoCopy::NoMemory)?);
        let mut cache = Cache::<Global>::new(host.data(), routines, counting, tables);
        cache.provide(&mut host, CodeRequest::start(self.address))?;
        Ok(host.written)
    }
}

struct ImageHost<'a> {
    image: &'a Image<'a>,
    words: &'a [Word],
    written: Written,
}

impl Host for ImageHost<'_> {
    fn data(&self) -> Data<'_> {
        Data {
            layout: LAYOUT,
            words: self.words,
        }
    }

    fn make_room(&mut self, _: Area, bytes: u64) -> bool {
        bytes <= DATA_BYTES
    }

    fn write_code(&mut self, address: u64, code: &[u8]) {
        let (area, bytes) = match LAYOUT.area(Area::Stubs).contains(&address) {
            true => (Area::Stubs, &mut self.written.stubs),
            false => (Area::Copies, &mut self.written.copies),
        };
        let start = (address - LAYOUT.area(area).start) as usize;
        bytes.resize(bytes.len().max(start + code.len()), BREAKPOINT);
        bytes[start..][..code.len()].copy_from_slice(code);
    }

    fn read_code(&mut self, address: u64, trust: Trust, into: &mut [u8]) -> bool {
        trust == self.image.trust && self.read_data(address, into)
    }

    /// The bytes are followed by traps, as far as one read goes.
    fn read_data(&mut self, address: u64, into: &mut [u8]) -> bool {
        let offset = address.wrapping_sub(self.image.address) as usize;
        let rest = self.image.bytes.get(offset..).unwrap_or_default();
        into.fill(BREAKPOINT);
        (into.iter_mut().zip(rest)).for_each(|(into, byte)| *into = *byte);
        !rest.is_empty()
    }

    fn sources_hold(&mut self) -> bool {
        true
    }

    fn next_revoked(&mut self) -> Option<u64> {
        None
    }

    fn relies_on_gates(&self) -> bool {
        true
    }

    fn settle(&mut self, _: u64, _: Work, _: u64) {}

    fn allocator_at(&mut self, address: u64) -> Option<SizeArguments> {
        (address == self.image.address).then_some(SizeArguments(0, Some(3)))
    }

    fn function_around(&mut self, address: u64) -> Range<u64> {
        const FUNCTION_BYTES: u64 = 64;
        address - address % FUNCTION_BYTES..(address | (FUNCTION_BYTES - 1)).saturating_add(1)
    }

    fn forget_sources(&mut self) {}
}

/// The code that either host generates for any bytes, with each kind of trust and of counting, near the
/// cache and far from it. `None` if some of it did not fit in its buffer.
pub fn translate_bytes(bytes: &[u8]) -> Option<Vec<u8>> {
    let in_process = TrapKind::InProcess {
        dispatcher: FAR,
        stack: FAR,
    };
    let mut code = Vec::new();
    let (few, all) = (Quantities::BY_CLASS, Quantities::ALL);
    for (address, trust, kind, traces_calls, quantities) in [
        (NEAR, Trust::Fixed, TrapKind::Supervised, false, few),
        (FAR, Trust::Fixed, in_process, true, few),
        (FAR, Trust::Checked, TrapKind::Supervised, false, few),
        (NEAR, Trust::Checked, in_process, true, few),
        (NEAR, Trust::Revocable, in_process, false, few),
        (NEAR, Trust::Fixed, in_process, false, all),
        (FAR, Trust::Checked, TrapKind::Supervised, false, all),
    ] {
        let counting = Counting {
            quantities,
            totals: quantities,
            shared_total: None,
            has_single_totals: traces_calls,
            by_address: true,
            traces_calls,
        };
        let image = Image {
            address,
            bytes,
            trust,
        };
        match image.translate(kind, counting) {
            Ok(written) => code.extend([written.copies, written.stubs].concat()),
            Err(NoCopy::NoMemory) => return None,
            Err(_) => {}
        }
    }
    Some(code)
}
