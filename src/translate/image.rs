//! A program that is only a slice of bytes, for tests and fuzzing.

use super::boundaries::Boundaries;
use super::fragment::{Arrival, Counting, Detail, Fragment, Job, Refusal};
use super::layout::{Layout, RegionLayout};
use super::program::{Program, ProgramMemory, Trust};
use super::rewrite::translate;
use super::routines::Routines;

pub(crate) const CACHE: u64 = 0x5000_1000_0000;
/// RIP-relative operands of code here can be reached from the cache, and of code at `FAR` not.
pub(crate) const NEAR: u64 = CACHE + 0x1000_0000 - 40;
pub(crate) const FAR: u64 = 0x7000_0000_0000;

pub(crate) const LAYOUT: RegionLayout = {
    const DATA: u64 = CACHE - 0x10_0000;
    RegionLayout {
        common: Layout {
            saved_rcx: DATA,
            saved_r11: DATA + 8,
            saved_other: DATA + 16,
            exit: DATA + 24,
            mappings_in_doubt: DATA + 28,
            missed_target: DATA + 32,
            watched_syscalls: DATA + 0x200,
            table: DATA - 0x10_0000,
        },
        context: DATA,
        dispatcher: FAR - 0x1000,
        resume_at: DATA + 40,
        after_syscall: DATA + 48,
        spawner: DATA + 56,
        trace_cursor: DATA + 64,
        child_resumes_at: DATA + 0x100,
        instruction_totals: DATA + 0x300,
        branch_totals: DATA + 0x400,
        block_counters: DATA + 0x1000,
    }
};

pub(crate) struct Image<'a> {
    pub address: u64,
    pub bytes: &'a [u8],
    pub trust: Trust,
}

impl Image<'_> {
    /// The fragment that starts at the first byte, and its entry.
    pub fn translate(
        &mut self,
        counting: Counting,
        arrival: Arrival,
    ) -> Result<(Fragment, u64), Refusal> {
        let (routines, ()) = Routines::generate(&LAYOUT, CACHE - 0x1000, |_| ());
        let job = Job {
            address: self.address,
            arrival,
            counting,
            origin: CACHE,
            first_exit: 0,
            first_counter: 0,
            layout: &LAYOUT,
            routines: &routines,
        };
        let mut fragment = Fragment::default();
        let entry = translate(&job, self, &mut fragment)?;
        Ok((fragment, entry))
    }
}

impl ProgramMemory for Image<'_> {
    fn read_code(&mut self, address: u64, trust: Trust, into: &mut [u8]) -> bool {
        trust == self.trust && self.read_data(address, into)
    }

    /// The bytes are followed by traps, as far as one read goes.
    fn read_data(&mut self, address: u64, into: &mut [u8]) -> bool {
        let rest = self
            .bytes
            .get(address.wrapping_sub(self.address) as usize..)
            .unwrap_or_default();
        into.fill(0xcc);
        into.iter_mut()
            .zip(rest)
            .for_each(|(into, byte)| *into = *byte);
        !rest.is_empty()
    }
}

impl Program for Image<'_> {
    /// Every aligned slot leads back to the first byte.
    fn linked_function(&self, slot: u64) -> Option<u64> {
        slot.is_multiple_of(8).then_some(self.address)
    }

    fn copy_of(&self, _: u64) -> Option<u64> {
        None
    }

    fn has_landing(&self, _: u64) -> bool {
        false
    }

    fn first_landing(&self, _: u64) -> u64 {
        CACHE - 0x1000
    }
}

/// The generated code for any bytes, with each kind of trust, near the cache and far from it.
pub fn translate_bytes(bytes: &[u8]) -> Vec<u8> {
    const FUNCTIONS: Boundaries = Boundaries(&[NEAR, NEAR + 64, FAR, FAR + 64]);
    let mut code = Vec::new();
    for address in [NEAR, FAR] {
        for (trust, detail) in [
            (Trust::Fixed, Detail::Addresses),
            (Trust::Checked, Detail::Addresses),
            (Trust::Fixed, Detail::Calls(FUNCTIONS)),
        ] {
            let counting = Counting {
                branches: true,
                detail,
            };
            if let Ok((fragment, _)) = (Image {
                address,
                bytes,
                trust,
            })
            .translate(counting, Arrival::Indirect)
            {
                code.extend(fragment.code);
            }
        }
    }
    code
}
