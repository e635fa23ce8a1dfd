//! The table of a run that has no base.

use std::collections::BTreeSet;

use pmcount::__program::mean_of;
use pmcount::Event;
use pmcount::bench::Summary;

use crate::shared::document::{Align, Document, Table, Text};
use crate::shared::printer::Medium;
use crate::shared::{number, output};

pub fn print(results: &[Summary], events: &[Event], medium: Medium) -> anyhow::Result<()> {
    let place =
        |it: &Summary| Vec::from_iter(it.package().into_iter().chain(it.target())).join("/");
    let has_places = BTreeSet::from_iter(results.iter().map(place)).len() > 1;
    let names = ["target", "benchmark"]
        .into_iter()
        .skip(usize::from(!has_places));
    let figures = events
        .iter()
        .map(Event::to_string)
        .chain(["iterations".to_owned()]);
    let mut table = Table::new(
        (names.map(|it| (it.to_owned(), Align::Left))).chain(figures.map(|it| (it, Align::Right))),
    );
    for result in results {
        let mut cells = Vec::from_iter(has_places.then(|| Text::code(place(result))));
        cells.push(Text::code(result.name()));
        let mut iterations = "-".to_owned();
        for event in result.events() {
            let Some(mean) = mean_of(event) else {
                cells.push("no value".into());
                continue;
            };
            let figure = number::whole(mean.total) / number::whole(mean.iterations.get());
            let figure = number::quantity(&figure, event.unit());
            cells.push(match mean.noise.ceil() as u64 {
                0 => figure.into(),
                noise => format!("{figure} ±{}", output::grouped(noise)).into(),
            });
            iterations = output::grouped(mean.iterations.get());
        }
        cells.push(iterations.into());
        table.row(cells);
    }
    medium.print(&Document(vec![table.into()]))?;
    BTreeSet::from_iter(results.iter().flat_map(Summary::notes))
        .iter()
        .for_each(output::note);
    Ok(())
}
