//! A hash map from addresses, which needs no heap.

use super::mapped::MappedVec;
use crate::sys::os::Errno;

const VACANT: u32 = 0;
const FIRST_SLOTS: usize = 1024;

pub(crate) struct AddressMap<V: Copy> {
    entries: MappedVec<(u64, V)>,
    /// Positions in `entries`, counted from 1. At most half are in use, and the length is a power of two.
    slots: MappedVec<u32>,
}

impl<V: Copy> Default for AddressMap<V> {
    fn default() -> Self {
        Self {
            entries: MappedVec::default(),
            slots: MappedVec::default(),
        }
    }
}

impl<V: Copy> AddressMap<V> {
    pub fn get(&self, address: u64) -> Option<V> {
        let position = *self.slots.get(self.slot_for(address))?;
        Some(self.entries[position.checked_sub(1)? as usize].1)
    }

    /// The value for `address`, which is `value` if there was none.
    pub fn get_or_insert(&mut self, address: u64, value: V) -> Result<&mut V, Errno> {
        let position = self.position_or_insert(address, value)?;
        Ok(self.value_at(position))
    }

    /// An entry keeps its position, which is its place in `entries`.
    #[inline]
    pub fn position_or_insert(&mut self, address: u64, value: V) -> Result<usize, Errno> {
        if 2 * self.entries.len() >= self.slots.len() {
            self.grow()?;
        }
        let slot = self.slot_for(address);
        if self.slots[slot] == VACANT {
            self.entries.push((address, value))?;
            self.slots[slot] = self.entries.len() as u32;
        }
        Ok(self.slots[slot] as usize - 1)
    }

    pub fn value_at(&mut self, position: usize) -> &mut V {
        &mut self.entries[position].1
    }

    pub fn entries(&self) -> &[(u64, V)] {
        &self.entries
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.slots.clear();
    }

    /// The slot that holds `address`, or the vacant one that would.
    #[inline]
    fn slot_for(&self, address: u64) -> usize {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let mask = self.slots.len().wrapping_sub(1);
        let mut slot = (address.wrapping_mul(GOLDEN_RATIO) >> 32) as usize & mask;
        while let Some(&position) = self.slots.get(slot)
            && position != VACANT
            && self.entries[position as usize - 1].0 != address
        {
            slot = (slot + 1) & mask;
        }
        slot
    }

    #[cold]
    fn grow(&mut self) -> Result<(), Errno> {
        let length = FIRST_SLOTS.max(4 * self.slots.len());
        self.slots.clear();
        if let Err(errno) = (0..length).try_for_each(|_| self.slots.push(VACANT)) {
            self.clear();
            return Err(errno);
        }
        for position in 0..self.entries.len() {
            let slot = self.slot_for(self.entries[position].0);
            self.slots[slot] = position as u32 + 1;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn it_agrees_with_the_standard_map_through_growth_and_clearing() {
        let mut random = fastrand::Rng::with_seed(9);
        let mut map = AddressMap::default();
        for _ in 0..2 {
            let mut model = HashMap::new();
            for value in 0..30_000 {
                let address = random.u64(..20_000) << 12;
                assert_eq!(map.get(address), model.get(&address).copied());
                assert_eq!(
                    map.get_or_insert(address, value),
                    Ok(model.entry(address).or_insert(value))
                );
            }
            assert_eq!(map.entries().len(), model.len());
            map.clear();
        }
    }
}
