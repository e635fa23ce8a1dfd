//! One HTML page that fetches nothing: an overview, and a screen for each benchmark.
//!
//! The page holds its documents as JSON, and `page.js` draws one screen at a time. It makes text nodes of
//! all strings, so nothing in them can become markup.

mod data;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::Context;
use pmcount::__program::in_own_files;

use super::annotation::{Annotator, Extent};
use super::attribution::Attributed;
use super::document::{Element, Table, Text};
use super::stacks::functions::FunctionStacks;
use super::stacks::{ROOT, Stacks};
use super::{output, saving};
use data::Encoder;

const TEMPLATE: &str = include_str!("page.html");
/// About how many frames, and how many source lines, all screens have together.
const DETAIL: usize = 200_000;
/// The least and the most of those that one flame graph or listing has.
const DETAIL_OF_ONE: (usize, usize) = (60, 5000);
/// The most functions in a table.
pub const FUNCTIONS: usize = 30;

pub struct Page {
    pub title: Text,
    pub verdict: String,
    pub tone: Tone,
    pub overview: Screen,
    /// Each is reached through a [`Text::link`] with its position.
    pub benchmarks: Vec<Screen>,
}

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Passed,
    Undecided,
    Failed,
}

/// The reader chooses an event, and sees the elements of that event and those of none.
#[derive(Default)]
pub struct Screen(Vec<(Option<String>, Element)>);

impl Screen {
    pub fn add(&mut self, element: impl Into<Element>) {
        self.0.push((None, element.into()));
    }

    pub fn add_for(&mut self, event: &str, element: impl Into<Element>) {
        self.0.push((Some(event.to_owned()), element.into()));
    }

    pub fn append(&mut self, below: Self) {
        self.0.extend(below.0);
    }

    /// Adds a flame graph of stacks that have yet to be added up. It is one of so many `graphs`.
    pub fn add_flame(
        &mut self,
        event: &str,
        stacks: Stacks,
        is_own: impl Fn(&str) -> bool,
        graphs: usize,
    ) -> anyhow::Result<()> {
        let stacks = (stacks.added_up("frames")).context("the counts add up past 2^64")?;
        if stacks.total().larger() > 0 {
            self.add_for(event, Element::Heading("Flame graph".into()));
            self.add_for(event, Element::Flame(stacks.flame(detail(graphs), is_own)));
        }
        Ok(())
    }

    /// Adds the flame graph, the table of functions and the source of one of so many `figures`.
    pub fn add_functions(
        &mut self,
        event: &str,
        (old, new): (Option<&Attributed<'_>>, &Attributed<'_>),
        functions: Table,
        annotator: &Annotator,
        figures: usize,
    ) -> anyhow::Result<()> {
        let annotation = annotator.annotate(old, new);
        let add_listing = |screen: &mut Self, caption: &str, extent| {
            if let Some(listing) = annotation.as_ref().and_then(|it| it.listing(extent)) {
                screen.add_for(event, Element::Listing(caption.into(), listing));
            }
        };
        let verb = if old.is_some() { "rose" } else { "cost" };
        add_listing(
            self,
            &format!("The lines that {verb} most"),
            Extent::Excerpt,
        );
        let mut builder = FunctionStacks::new(NonZeroUsize::MAX, old.is_some());
        builder.add(ROOT, old, new)?;
        let sides = old.into_iter().chain([new]);
        let own = Vec::from_iter(sides.map(|it| in_own_files(it.functions)));
        let is_own = |name: &str| own.iter().any(|it| it.contains(name));
        self.add_flame(event, builder.stacks, is_own, figures)?;
        self.add_for(event, Element::Heading("Functions".into()));
        self.add_for(event, functions);
        add_listing(self, "Source", Extent::All(detail(figures) / 2));
        Ok(())
    }
}

fn detail(parts: usize) -> usize {
    (DETAIL / parts.max(1)).clamp(DETAIL_OF_ONE.0, DETAIL_OF_ONE.1)
}

impl Page {
    pub fn save(&self, path: &Path) -> anyhow::Result<()> {
        saving::replace(path, |out| self.write(out))
            .with_context(|| format!("cannot write {path:?}"))
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut encoder = Encoder::default();
        let title = encoder.text(&self.title);
        let screens = [&self.overview].into_iter().chain(&self.benchmarks);
        let screens = Vec::from_iter(screens.map(|it| inert_json(&encoder.elements(&it.0))));
        let notice = match encoder.has_source {
            true => "This page embeds source code of the project. Share it as you would that code.",
            false => "This page embeds no source code.",
        };
        if encoder.has_source {
            output::note("the page embeds lines of the project's source");
        }
        let tone = match self.tone {
            Tone::Plain => "plain",
            Tone::Passed => "passed",
            Tone::Undecided => "undecided",
            Tone::Failed => "failed",
        };
        let verdict = output::inert(&self.verdict).replace('&', "&amp;");
        // The slots of the template stand between `@@`.
        for part in TEMPLATE.split("@@") {
            match part {
                "style" => out.write_all(include_bytes!("page.css"))?,
                "flame" => out.write_all(include_bytes!("flame.js"))?,
                "plot" => out.write_all(include_bytes!("plot.js"))?,
                "script" => out.write_all(include_bytes!("page.js"))?,
                "tone" => write!(out, "{tone}")?,
                "verdict" => write!(out, "{}", verdict.replace('<', "&lt;"))?,
                "notice" => write!(out, "{notice}")?,
                "index" => write!(out, "{}", inert_json(&encoder.index(&title)))?,
                "screens" => screens.iter().try_for_each(|json| {
                    writeln!(
                        out,
                        r#"<script type="application/json" class="screen">{json}</script>"#
                    )
                })?,
                markup => write!(out, "{markup}")?,
            }
        }
        Ok(())
    }
}

/// With no `<`, nothing can end the element that holds it.
fn inert_json(value: &serde_json::Value) -> String {
    value.to_string().replace('<', r"\u003c")
}
