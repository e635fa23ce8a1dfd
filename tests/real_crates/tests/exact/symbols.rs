//! Summing counts by symbol, with no code of pmcount's.

use std::collections::BTreeMap;
use std::fs;

use object::{Object, ObjectSymbol, SymbolKind};

/// Gives the count of each function of this program, and the sum of all other code.
pub fn by_function(by_address: &BTreeMap<u64, i64>) -> (BTreeMap<String, i64>, i64) {
    let bytes = fs::read("/proc/self/exe").unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    // SAFETY: it only reads what the kernel passed at start-up.
    let base = unsafe { libc::getauxval(libc::AT_ENTRY) } - file.entry();
    let mut symbols = BTreeMap::new();
    for symbol in file.symbols().filter(|it| it.kind() == SymbolKind::Text) {
        let name = format!("{:#}", rustc_demangle::demangle(symbol.name().unwrap()));
        // Copies of a function are numbered after a dot.
        let unnumbered = name.trim_end_matches(char::is_numeric).strip_suffix('.');
        let name = unnumbered.unwrap_or(&name).to_owned();
        let (start, end) = (
            base + symbol.address(),
            base + symbol.address() + symbol.size(),
        );
        // The compiler merges equal functions. The shortest of their names stands for all.
        let candidate = (name.starts_with('_'), name.len(), name, end);
        let chosen = symbols.entry(start).or_insert(candidate.clone());
        *chosen = candidate.min(chosen.clone());
    }

    let (mut functions, mut elsewhere) = (BTreeMap::new(), 0);
    for (address, count) in by_address {
        match symbols.range(..=address).next_back() {
            Some((_, (.., name, end))) if address < end => {
                *functions.entry(name.clone()).or_default() += count;
            }
            _ => elsewhere += count,
        }
    }
    functions.retain(|_, count| *count != 0);
    (functions, elsewhere)
}
