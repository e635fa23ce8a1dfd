//! Elements as the JSON that `page.js` draws. A string is saved once, and elsewhere stands as its position.

use ahash::HashMap;
use serde_json::{Value, json};

use crate::shared::document::{Align, Element, Flame, Inline, PassagePart, Plot, Table, Text};
use crate::shared::listing::{ListedFile, ListedLine, Listing};
use crate::shared::long_text::{LONG, cut};
use crate::shared::output::inert;

#[derive(Default)]
pub struct Encoder {
    strings: Vec<String>,
    positions: HashMap<String, usize>,
    pub has_source: bool,
}

impl Encoder {
    pub fn index(&self, title: &Value) -> Value {
        json!({"title": title, "strings": self.strings})
    }

    /// Each is `[event, kind, arguments…]`, where `kind` names a function in `page.js`.
    pub fn elements(&mut self, elements: &[(Option<String>, Element)]) -> Value {
        Value::from_iter(elements.iter().map(|(event, element)| {
            let event = event.as_deref().map(|it| self.string(it));
            match element {
                Element::Heading(text) => json!([event, "heading", self.text(text)]),
                Element::Passage(passage) => {
                    let parts = passage.0.iter().map(|part| match part {
                        PassagePart::Line(text) => json!(["line", self.text(text)]),
                        PassagePart::Table(table) => json!(["table", self.table(table)]),
                    });
                    json!([event, "passage", Value::from_iter(parts)])
                }
                Element::Preformatted(lines) => {
                    json!([event, "preformatted", self.strings(lines.lines())])
                }
                Element::Remarks(title, list) => {
                    let list = self.strings(list.iter().map(String::as_str));
                    json!([event, "remarks", title, list])
                }
                Element::Listing(caption, listing) => {
                    json!([event, "listing", self.text(caption), self.listing(listing)])
                }
                Element::Flame(flame) => json!([event, "flame", self.flame(flame)]),
                Element::Plot(plot) => json!([event, "plot", self.plot(plot)]),
            }
        }))
    }

    /// A plain string, or a list of `[kind, string]`. A link also has its benchmark's position.
    pub fn text(&mut self, text: &Text) -> Value {
        if let [Inline::Plain(words)] = &text.0[..] {
            return self.string(words).into();
        }
        Value::from_iter(text.0.iter().map(|inline| match inline {
            Inline::Plain(words) => json!(["span", self.string(words)]),
            Inline::Strong(words) => json!(["strong", self.string(words)]),
            Inline::Code(text) => json!(["code", self.string(text)]),
            Inline::Link(name, benchmark) => json!(["a", self.string(name), benchmark]),
            Inline::Indent => json!(["indent"]),
        }))
    }

    fn string(&mut self, text: &str) -> usize {
        self.positions.get(text).copied().unwrap_or_else(|| {
            self.positions.insert(text.to_owned(), self.strings.len());
            self.strings.push(cut(inert(text), LONG));
            self.strings.len() - 1
        })
    }

    fn strings<'a>(&mut self, texts: impl Iterator<Item = &'a str>) -> Value {
        texts.map(|it| self.string(it)).collect()
    }

    fn table(&mut self, table: &Table) -> Value {
        let mut row = |cells: &Vec<Text>| Value::from_iter(cells.iter().map(|it| self.text(it)));
        let (titles, aligns): (Vec<_>, Vec<_>) = table.columns.iter().cloned().unzip();
        json!({
            "groups": row(&table.groups),
            "titles": row(&titles),
            "figures": Value::from_iter(aligns.iter().map(|it| u8::from(*it == Align::Right))),
            "rows": Value::from_iter(table.rows.iter().map(row)),
            "sums": table.sums,
        })
    }

    fn listing(&mut self, listing: &Listing) -> Value {
        let files = Value::from_iter(listing.files.iter().map(|it| self.file(it)));
        let rest = (listing.rest.iter()).map(|(words, counts)| json!([self.string(words), counts]));
        json!({
            "compares": listing.divisors.old.is_some(),
            "divisors": listing.divisors.approximate(),
            "files": files,
            "rest": Value::from_iter(rest),
        })
    }

    fn file(&mut self, file: &ListedFile) -> Value {
        let mut line = |it: &ListedLine| {
            self.has_source |= !it.text.is_empty();
            let mut line = vec![
                json!(it.number),
                json!(it.edit.mark()),
                json!(self.string(&it.text)),
                json!(it.counts),
            ];
            line.extend((it.inclusive != it.counts).then(|| json!(it.inclusive)));
            line
        };
        let hunks = (file.hunks.iter()).map(|it| Value::from_iter(it.iter().map(&mut line)));
        let hunks = Value::from_iter(hunks);
        json!([self.string(&file.name), hunks])
    }

    fn plot(&mut self, plot: &Plot) -> Value {
        let points = Value::from_iter(
            plot.points
                .iter()
                .map(|it| self.strings(it.iter().map(String::as_str))),
        );
        let curves = plot.curves.iter().map(
            |it| json!({"name": self.text(&it.name), "figures": it.figures, "marked": it.marked}),
        );
        json!({"points": points, "curves": Value::from_iter(curves), "relative": plot.is_relative})
    }

    fn flame(&mut self, flame: &Flame) -> Value {
        let frames = flame.frames.iter().map(|it| {
            let (name, [old, new]) = (self.string(&it.name), it.counts);
            json!([it.depth, name, u8::from(it.is_own), old, new])
        });
        json!({"compares": flame.has_baseline, "frames": Value::from_iter(frames)})
    }
}
