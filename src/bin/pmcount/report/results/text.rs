//! Saved results as plain text.

use std::io::{self, Write};

use pmcount::bench::Summary;

use super::view::View;
use crate::shared::output::inert;
use crate::shared::statistic::Statistic;

pub fn write(out: &mut dyn Write, results: &[Summary], view: &View) -> io::Result<()> {
    for (at, result) in results.iter().enumerate() {
        let gap = if at == 0 { "" } else { "\n" };
        writeln!(out, "{gap}{result}")?;
        for event in result.events() {
            if let Some(attribution) = view.attribution(result, event) {
                let statistic = Statistic::of(event).words();
                writeln!(out, "\n{}: {statistic}, by function", inert(event.name()))?;
                view.table(&attribution).write_text(out)?;
            }
        }
    }
    Ok(())
}
