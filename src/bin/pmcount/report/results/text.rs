//! Saved results as plain text.

use std::io::{self, Write};

use pmcount::bench::Summary;

use super::view::View;
use crate::shared::output::inert;

pub fn write(out: &mut dyn Write, results: &[Summary], view: &View) -> io::Result<()> {
    for (at, result) in results.iter().enumerate() {
        let gap = if at == 0 { "" } else { "\n" };
        writeln!(out, "{gap}{result}")?;
        for event in result.events() {
            if let Some(attribution) = view.attribution(result, event) {
                writeln!(out, "\n{}: the least run, by function", inert(event.name()))?;
                view.table(&attribution).write_text(out)?;
            }
        }
    }
    Ok(())
}
