//! A thread's series of bytes. Saved counts depend on them, so they must stay the same in every version.

/// A kind of request. Each kind has its own place in a thread's series.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Draw {
    /// A `getrandom` call, with its flags and a length that is not 0.
    Call(usize, u32),
    /// The bytes with which a program starts.
    AtStart,
}

/// How one series comes from another.
#[derive(Clone, Copy)]
pub(super) enum Branch {
    Thread = 1,
    /// A thread whose creator is not known.
    StrayThread,
    Process,
    Name,
}

#[derive(Clone, Copy)]
pub(super) struct RandomSeries(u64);

impl RandomSeries {
    /// That of the command's first thread.
    pub const FIRST: Self = Self(0);

    pub fn branch(self, branch: Branch, ordinal: u64) -> Self {
        Self(mix(mix(self.0 ^ mix(branch as u64)).wrapping_add(ordinal)))
    }

    /// The endless answer to a request that `earlier` of its kind have preceded. It is SplitMix64.
    pub fn bytes(self, draw: Draw, earlier: u64) -> impl Iterator<Item = u8> + use<> {
        let kind = match draw {
            Draw::Call(length, flags) => (length as u64) << 3 | u64::from(flags),
            Draw::AtStart => 1,
        };
        let seed = mix(mix(kind) ^ earlier) ^ self.0;
        (1..).flat_map(move |at: u64| {
            mix(seed.wrapping_add(at.wrapping_mul(0x9e37_79b9_7f4a_7c15))).to_le_bytes()
        })
    }
}

fn mix(word: u64) -> u64 {
    let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}
