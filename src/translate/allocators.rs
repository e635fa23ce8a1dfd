//! The functions through which programs allocate, and which of their arguments give the size.

/// The size is the argument at one position, or the product of two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SizeArguments(pub u8, pub Option<u8>);

/// Allocators that stand beside libc's put one of these before the usual names.
const PREFIXES: [&str; 6] = ["", "__libc_", "_rjem_", "je_", "mi_", "tc_"];

impl SizeArguments {
    /// `None` unless the symbol, as it is in a file, is an entry of an allocator.
    pub fn of_symbol(symbol: &str) -> Option<Self> {
        let at = |position| Some(Self(position, None));
        // Rust's symbols are mangled, but end in their plain names.
        if let Some((_, rust)) = symbol.rsplit_once("__rust_") {
            return match rust {
                "alloc" | "alloc_zeroed" => at(0),
                "realloc" => at(3),
                _ => None,
            };
        } else if symbol.starts_with("_Znwm") || symbol.starts_with("_Znam") {
            // The form of C++'s `new` that is given its place allocates nothing.
            return at(0).filter(|_| !symbol.ends_with("Pv"));
        }
        let mut names = PREFIXES.iter().filter_map(|it| symbol.strip_prefix(it));
        names.find_map(|name| match name {
            "malloc" | "mallocx" | "valloc" | "pvalloc" | "zalloc" => at(0),
            "malloc_aligned" | "malloc_small" | "zalloc_aligned" => at(0),
            "realloc" | "rallocx" | "realloc_aligned" | "aligned_alloc" | "memalign" => at(1),
            "posix_memalign" => at(2),
            "calloc" | "calloc_aligned" | "mallocn" => Some(Self(0, Some(1))),
            "reallocarray" => Some(Self(1, Some(2))),
            _ => None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_known_by_their_whole_names() {
        for (symbol, size) in [
            ("malloc", Some((0, None))),
            ("_rjem_rallocx", Some((1, None))),
            ("mi_calloc", Some((0, Some(1)))),
            ("__rust_alloc_zeroed", Some((0, None))),
            (
                "_RNvCs1Y7DaGC1cwg_7___rustc14___rust_realloc",
                Some((3, None)),
            ),
            ("_ZnwmSt11align_val_t", Some((0, None))),
            ("_ZnwmPv", None),
            ("__rust_alloc_error_handler", None),
            ("malloc_usable_size", None),
            ("xmalloc", None),
        ] {
            let found = SizeArguments::of_symbol(symbol);
            assert_eq!(found.map(|it| (it.0, it.1)), size, "{symbol}");
        }
    }
}
