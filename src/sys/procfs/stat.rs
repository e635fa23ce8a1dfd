//! A task's `stat` file.

use std::str::FromStr;

/// The fields that follow the task's name.
pub(crate) struct Stat<'a>(&'a str);

impl<'a> Stat<'a> {
    /// The name is in brackets and may hold any bytes, brackets too.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let after_name = bytes.rsplit(|byte| *byte == b')').next()?;
        str::from_utf8(after_name).ok().map(Self)
    }

    /// A letter, such as `R` for running.
    pub fn state(&self) -> Option<char> {
        self.field(3)
    }

    pub fn parent(&self) -> Option<u32> {
        self.field(4)
    }

    /// The kernel's `PF_` flags.
    pub fn flags(&self) -> Option<u32> {
        self.field(9)
    }

    /// In clock ticks since boot. It tells a task from an earlier one with the same id.
    pub fn start_time(&self) -> Option<u64> {
        self.field(22)
    }

    /// The bounds of the code, the start of the stack, and the outer bounds of the arguments and the
    /// environment. Those that may not be read are 0 or 1.
    pub fn layout(&self) -> [u64; 5] {
        [26, 27, 28, 48, 51].map(|number| self.field(number).unwrap_or(0))
    }

    /// `number` is as in proc(5), where the name is field 2.
    fn field<T: FromStr>(&self, number: usize) -> Option<T> {
        self.0.split_whitespace().nth(number - 3)?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pass_for_fields() {
        let line = b"7 (a) Z 1 \xff) S 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23\n";
        let stat = Stat::parse(line).unwrap();
        assert_eq!((stat.state(), stat.parent()), (Some('S'), Some(4)));
        assert_eq!((stat.flags(), stat.start_time()), (Some(9), Some(22)));
    }
}
