//! Recognizing the few instructions that cannot simply be stepped.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Decoded {
    Ordinary,
    Syscall {
        length: u64,
    },
    /// An instruction that cannot be read, or an `int 0x80` or `sysenter`, whose calls have other numbers.
    Opaque,
    /// `rep movs` or `rep stos`, which can be run elsewhere at full speed.
    Bulk {
        operation: Bulk,
        size_log2: usize,
        length: u64,
    },
    /// Any other string instruction with a repeat prefix.
    Repeating,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bulk {
    Move,
    Store,
}

const LONGEST_INSTRUCTION: u64 = 15;

/// Asks `byte_at` only for bytes that belong to the instruction.
pub(super) fn decode(byte_at: impl Fn(u64) -> Option<u8>) -> Option<Decoded> {
    let (mut rep, mut repne, mut narrow, mut wide, mut other_addressing) =
        (false, false, false, false, false);
    for at in 0..LONGEST_INSTRUCTION {
        let byte = byte_at(at)?;
        match byte {
            0xf3 => rep = true,
            0xf2 => repne = true,
            0x66 => narrow = true,
            0x26 | 0x2e | 0x36 | 0x3e | 0x64 | 0x65 | 0x67 => other_addressing = true,
            0x40..=0x4f => {}
            0x0f if byte_at(at + 1)? == 0x05 => {
                return Some(Decoded::Syscall { length: at + 2 });
            }
            0x0f if byte_at(at + 1)? == 0x34 => return Some(Decoded::Opaque),
            0xcd if byte_at(at + 1)? == 0x80 => return Some(Decoded::Opaque),
            0xa4 | 0xa5 | 0xaa | 0xab if rep && !repne && !other_addressing => {
                let operation = if byte < 0xaa { Bulk::Move } else { Bulk::Store };
                let size_log2 = match (byte & 1 == 0, wide, narrow) {
                    (true, ..) => 0,
                    (_, true, _) => 3,
                    (_, _, true) => 1,
                    _ => 2,
                };
                return Some(Decoded::Bulk {
                    operation,
                    size_log2,
                    length: at + 1,
                });
            }
            0xa4..=0xa7 | 0xaa..=0xaf if rep || repne => return Some(Decoded::Repeating),
            _ => break,
        }
        // A REX prefix counts only if it comes last.
        wide = matches!(byte, 0x48..=0x4f);
    }
    Some(Decoded::Ordinary)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn instructions_are_told_apart_without_reading_past_them() {
        let bulk = |operation, size_log2, length| Decoded::Bulk {
            operation,
            size_log2,
            length,
        };
        let cases: [(&[u8], _); 12] = [
            (&[0x90], Decoded::Ordinary),
            (&[0xf3, 0xc3], Decoded::Ordinary),
            (&[0xf3, 0x0f, 0x1e, 0xfa], Decoded::Ordinary),
            (&[0xa4], Decoded::Ordinary),
            (&[0x0f, 0x05], Decoded::Syscall { length: 2 }),
            (&[0xcd, 0x80], Decoded::Opaque),
            (&[0xf3, 0xa4], bulk(Bulk::Move, 0, 2)),
            (&[0x66, 0xf3, 0xa5], bulk(Bulk::Move, 1, 3)),
            (&[0x48, 0xf3, 0xab], bulk(Bulk::Store, 2, 3)),
            (&[0xf3, 0x48, 0xab], bulk(Bulk::Store, 3, 3)),
            (&[0xf3, 0x64, 0xa4], Decoded::Repeating),
            (&[0xf2, 0xae], Decoded::Repeating),
        ];
        for (bytes, expected) in cases {
            assert_eq!(
                decode(|at| bytes.get(at as usize).copied()),
                Some(expected),
                "{bytes:02x?}"
            );
        }
    }
}
