//! The rows of numeric arguments, in arrays. A compiler's keys are mostly small numbers, and a hash
//! table of them outgrows the CPU's cache long before an array does.

use std::num::NonZeroU32;

/// An array may be this long, and so much longer for each row that it holds.
const FREE_LENGTH: usize = 128;
const LENGTH_PER_ROW: usize = 8;

/// An array for each label's row. The arrays do not hold every number, so a miss says nothing.
#[derive(Default)]
pub struct NumberedRows(Vec<ArgumentRows>);

#[derive(Default)]
struct ArgumentRows {
    /// Each number's row. A label's row comes before those of its arguments, so none of these is 0.
    rows: Vec<Option<NonZeroU32>>,
    held: usize,
}

impl NumberedRows {
    #[inline(always)]
    pub fn get(&self, label: usize, number: u64) -> Option<usize> {
        let row = self.0.get(label)?.rows.get(usize::try_from(number).ok()?)?;
        row.map(|row| row.get() as usize)
    }

    /// Keeps the row, unless its number would leave the array mostly empty.
    pub fn offer(&mut self, label: usize, number: u64, row: usize) {
        if label >= self.0.len() {
            self.0.resize_with(label + 1, ArgumentRows::default);
        }
        let ArgumentRows { rows, held } = &mut self.0[label];
        if number < (FREE_LENGTH + LENGTH_PER_ROW * *held) as u64 {
            let number = number as usize;
            rows.resize(rows.len().max(number + 1), None);
            rows[number] = u32::try_from(row).ok().and_then(NonZeroU32::new);
            *held += 1;
        }
    }
}
