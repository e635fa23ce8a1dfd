//! Names that stay the same from one build to the next.

use std::path::Path;

use crate::functions::function::MERGED_SEPARATOR;

/// The function through which a reader calls a region. The region is usually inlined into it.
const REGION_CALLER: &str = "pmcount::sys::region::call";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name(String);

impl Name {
    pub fn of_symbol(symbol: &str) -> Self {
        let symbol = without_numbering(symbol);
        let as_rust = || Some(format!("{:#}", rustc_demangle::try_demangle(symbol).ok()?));
        let as_cpp = || {
            let mangled = symbol.starts_with("_Z").then_some(symbol)?;
            cpp_demangle::Symbol::new(mangled).ok()?.demangle().ok()
        };
        let name = as_rust().or_else(as_cpp).unwrap_or_else(|| symbol.into());
        match name.split("::<").next() {
            Some(REGION_CALLER) => Self("(the measured closure)".into()),
            _ => Self(name),
        }
    }

    /// The name of functions that share their code. Returns `None` unless there are several.
    pub fn of_merged(mut names: Vec<&Self>) -> Option<Self> {
        /// Hundreds of small instances of generic functions can share their code.
        const MOST_NAMED: usize = 6;
        names.sort_unstable_by_key(|name| (name.0.len(), *name));
        names.dedup();
        let named = names.iter().take(MOST_NAMED).map(|name| name.as_str());
        let parts = Vec::from_iter(named.chain((names.len() > MOST_NAMED).then_some("others")));
        (parts.len() > 1).then(|| Self(parts.join(MERGED_SEPARATOR)))
    }

    pub fn of_stubs(path: &Path) -> Self {
        Self(format!("[PLT stubs in {}]", file_name(path)))
    }

    /// The name of the code that is mapped from `path` and has no symbol.
    pub fn of_unnamed_code(path: &Path) -> Self {
        /// The kernel shows memory that is shared, as a JIT's often is, under these paths.
        const SHARED_MEMORY: [&str; 3] = ["/memfd:", "/dev/zero", "/SYSV"];
        match &*path.to_string_lossy() {
            "[vdso]" | "vdso" | "linux-vdso.so.1" => Self("[vDSO]".into()),
            path if SHARED_MEMORY.iter().any(|it| path.starts_with(it)) => Self::generated_code(),
            _ => Self(format!("[unnamed code in {}]", file_name(path))),
        }
    }

    pub fn generated_code() -> Self {
        Self("[generated code]".into())
    }

    /// After a region, the code of a library that has been closed looks like generated code.
    pub fn generated_or_unloaded_code() -> Self {
        Self("[generated or unloaded code]".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether it is one of the names that C keeps for its implementation.
    pub fn is_reserved(&self) -> bool {
        self.0.starts_with('_')
    }

    pub fn is_closure(&self) -> bool {
        self.0.ends_with('}')
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.0
    }
}

/// A file's name without Cargo's hash, or the kernel's mark on a file that was rebuilt.
fn file_name(path: &Path) -> String {
    const HASH_DIGITS: usize = 16;
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let file = file.trim_end_matches(" (deleted)");
    let (stem, extensions) = file.split_at(file.find('.').unwrap_or(file.len()));
    let is_hash = |it: &str| it.len() == HASH_DIGITS && u64::from_str_radix(it, 16).is_ok();
    let unhashed = stem.rsplit_once('-').filter(|(_, last)| is_hash(last));
    format!("{}{extensions}", unhashed.map_or(stem, |it| it.0))
}

/// Compilers number the copies of a function that they keep apart, as in `f.llvm.123` and `f.7`.
pub(super) fn without_numbering(mut symbol: &str) -> &str {
    while let Some((rest, last)) = symbol.rsplit_once('.')
        && (last == "llvm" || last == "localalias" || last.parse::<u64>().is_ok())
    {
        symbol = rest;
    }
    symbol
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_lose_their_hashes_and_numbers() {
        for (symbol, name) in [
            (
                "_ZN4tree4Tree6append17h0123456789abcdefE",
                "tree::Tree::append",
            ),
            (
                "_ZN4tree6append17h0123456789abcdefE.llvm.8041",
                "tree::append",
            ),
            ("_ZN4tree6append17h0123456789abcdefE.27", "tree::append"),
            ("_RINvCs1234_4tree6appendmEB2_", "tree::append::<u32>"),
            (
                "_RNCNvCs1234_4tree6appends_0B3_",
                "tree::append::{closure#1}",
            ),
            ("_ZN4tree6appendEi", "tree::append(int)"),
            ("append.part.0", "append.part"),
            ("i", "i"),
        ] {
            assert_eq!(Name::of_symbol(symbol).as_str(), name);
        }
    }

    #[test]
    fn files_lose_cargos_hash_and_nothing_else() {
        for (path, name) in [
            ("/target/deps/parse-0123456789abcdef", "parse"),
            ("/target/deps/parse-0123456789abcdef (deleted)", "parse"),
            ("/lib/libstd-0123456789abcdef.so", "libstd.so"),
            ("/lib/ld-linux-x86-64.so.2", "ld-linux-x86-64.so.2"),
        ] {
            assert_eq!(file_name(Path::new(path)), name);
        }
    }
}
