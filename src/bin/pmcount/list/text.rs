//! The table, and under it the reasons for what cannot be counted.

use pmcount::__program::Code;

use super::trial::{Reach, Row};
use crate::shared::attribution::some_of;
use crate::shared::document::{Align, Document, Passage, Table, Text};
use crate::shared::printer::Medium;

pub fn print_text(rows: &[Row], all: bool) -> anyhow::Result<()> {
    let mut table =
        Table::new(["event", "kind", "type:config", "counts"].map(|title| (title, Align::Left)));
    let mut reasons: Vec<(&str, Vec<&str>)> = Vec::new();
    for row in rows {
        let mark = match &row.countable {
            Ok(Reach::Thread) => String::new(),
            Ok(Reach::WholeCpu) => "[whole CPU only] ".to_owned(),
            Err(reason) => {
                let known = reasons.iter().position(|(known, _)| known == reason);
                let at = known.unwrap_or_else(|| {
                    reasons.push((reason, Vec::new()));
                    reasons.len() - 1
                });
                reasons[at].1.push(&row.entry.name);
                format!("[cannot: {}] ", at + 1)
            }
        };
        if all || row.countable.is_ok() {
            let codes: Vec<String> = row.codes.iter().map(code).collect();
            let counts = mark + &description(row);
            let kind = format!("{:?}", row.entry.origin).to_lowercase();
            let cells = [kind, codes.join(" "), counts];
            table.named_row(&row.entry.name, cells);
        }
    }
    let mut document = Document::default();
    if !table.rows.is_empty() {
        document.add(table);
    }
    if !reasons.is_empty() {
        let lines = reasons.iter().zip(1..).map(|((reason, names), number)| {
            Text::from(format!(
                "[{number}] Cannot count {}: {reason}",
                some_of(names)
            ))
        });
        let hint = (!all).then_some("`--all` lists them.");
        document.add(Passage::default().with_lines(lines).with_lines(hint));
    }
    Medium::Terminal.print(&document)
}

fn code(code: &Code) -> String {
    let further = code
        .config
        .iter()
        .enumerate()
        .skip(1)
        .filter(|(_, word)| **word != 0);
    let further: String = further
        .map(|(at, word)| format!(",config{at}={word:#x}"))
        .collect();
    format!("{}:{:#x}{further}", code.pmu_type, code.config[0])
}

fn description(row: &Row) -> String {
    let mut text = row.entry.description.clone();
    if !row.entry.aliases.is_empty() {
        text += &format!(" (also {})", row.entry.aliases.join(", "));
    }
    if let Ok(event) = row.entry.event
        && (event.scale() != 1.0 || event.scaled_unit().is_some())
    {
        let unit = event.scaled_unit().unwrap_or("units");
        text += &format!(" (a count is {:e} {unit})", event.scale());
    }
    text
}
