//! Who read the clock. The functions on the stack tell the harness's reads from the benchmark's own.

use pmcount::__program::{ClockRead, Unwinder};

/// One read of the clock. Functions have their [plain names](plain_name).
pub struct Read {
    /// The function that asked for the time, and then its callers as far as they were needed. Those
    /// that were inlined are among them.
    callers: Vec<String>,
    /// Whether it was for `Instant::elapsed`.
    pub is_elapsed: bool,
}

impl Read {
    /// Unwinds until it has a whole frame that is neither the clock's nor a `wrapper` of that.
    pub fn of(
        read: &ClockRead<'_>,
        unwinder: &mut Unwinder,
        is_wrapper: impl Fn(&str) -> bool,
    ) -> Self {
        let mut this = Self {
            callers: Vec::new(),
            is_elapsed: false,
        };
        unwinder.walk(read, |functions| {
            for name in functions.iter().map(|it| plain_name(it)) {
                match this.callers.is_empty() && is_clock(&name) {
                    true => this.is_elapsed |= name.ends_with("::elapsed"),
                    false => this.callers.push(name),
                }
            }
            this.holder().is_none_or(&is_wrapper)
        });
        this
    }

    pub fn callers(&self) -> impl Iterator<Item = &str> {
        self.callers.iter().map(String::as_str)
    }

    /// The path inside its crate of the function that asked for the time, if that is one of `crates`.
    pub fn caller_in(&self, crates: &[&str]) -> Option<&str> {
        let (krate, path) = self.callers.first()?.split_once("::")?;
        crates.contains(&krate).then_some(path)
    }

    pub fn is_under(&self, function: &str) -> bool {
        self.callers().any(|it| it.ends_with(function))
    }

    /// The function whose machine code has the call, and so the timing loop.
    pub fn holder(&self) -> Option<&str> {
        self.callers().last()
    }
}

/// Whether the function only gets the time, as those of libc, `std` and tokio do.
pub fn is_clock(function: &str) -> bool {
    let endings = [
        "Instant::now",
        "Instant::elapsed",
        "Timespec::now",
        "instant::variant::now",
    ];
    function.contains("clock_gettime") || endings.iter().any(|it| function.ends_with(it))
}

/// A function's path without generic arguments and traits, which the two manglings spell differently.
/// So `<a::B<u8> as c::D>::e::<u8>` is `a::B::e`.
pub fn plain_name(name: &str) -> String {
    let name = name.replace("->", "");
    let (mut plain, mut depth) = (String::new(), 0_usize);
    for character in name.trim_start_matches(['<', '&']).chars() {
        match character {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            // The trait reaches as far as the bracket that was opened at the start.
            ' ' if depth == 0 => depth = 1,
            _ if depth == 0 => plain.push(character),
            _ => {}
        }
    }
    plain
        .replace("::::", "::")
        .trim_end_matches("::")
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_manglings_give_one_plain_name() {
        for (name, plain) in [
            (
                "criterion::bencher::Bencher<M>::iter",
                "criterion::bencher::Bencher::iter",
            ),
            (
                "<c::Bencher<c::WallTime>>::iter::<u8, fn() -> u8>",
                "c::Bencher::iter",
            ),
            (
                "<c::WallTime as c::Measurement<T>>::end",
                "c::WallTime::end",
            ),
            (
                "test::bench::iter::<a::f::{closure#0}>::{closure#1}",
                "test::bench::iter::{closure#1}",
            ),
            ("clock_gettime or __clock_gettime", "clock_gettime"),
        ] {
            assert_eq!(plain_name(name), plain);
        }
    }
}
