//! A map by address that is quick when one key is near the last.

use std::hash::{BuildHasherDefault, Hasher};

/// `SPACING` is about the least usual distance between two keys.
pub(crate) type AddressMap<T, A, const SPACING: u64 = 8> =
    hashbrown::HashMap<u64, T, BuildHasherDefault<NearbyHasher<SPACING>>, A>;

const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// A hash of 16 bits, for a table in which near addresses should lie apart.
#[inline]
pub(super) fn scatter(address: u64) -> usize {
    (address.wrapping_mul(GOLDEN_RATIO) >> 48) as usize
}

/// Keeps the blocks of a function close together in the map. With an ordinary hash, each would miss
/// the CPU's caches.
#[derive(Default)]
pub(crate) struct NearbyHasher<const SPACING: u64>(u64);

impl<const SPACING: u64> Hasher for NearbyHasher<SPACING> {
    fn write_u64(&mut self, address: u64) {
        // The map takes a bucket from the low bits, and tells its keys apart by the top seven.
        let bucket = ((address >> 9).wrapping_mul(GOLDEN_RATIO) >> 32) + address % 512 / SPACING;
        self.0 = bucket | address << 57;
    }

    fn write(&mut self, bytes: &[u8]) {
        for byte in bytes {
            self.write_u64(self.0.rotate_left(8) ^ u64::from(*byte));
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
