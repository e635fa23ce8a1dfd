//! The user's own source, with counts beside its lines.

mod checkout;
mod pairing;
pub mod paths;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::rc::Rc;

use ahash::HashMap;
use pmcount::__program::{LineHash, SourceFile, as_compiled, counted, locations_of};
use pmcount::functions::Function;

use super::attribution::Attributed;
use super::listing::{Counts, Divisors, Edit, ListedFile, ListedLine, Listing};
use checkout::{Checkout, SourceText};
use pairing::{Pairing, Slot, Version};

/// How many of the lines that rose an excerpt has.
const EXCERPT_LINES: usize = 3;
/// Up to this many edited lines are listed even if they count nothing, as a constant does not. An
/// excerpt has fewer, and only if no edited line rose.
const FEW_EDITS: usize = 40;

/// Which lines a listing has.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    /// The few that rose most, and the edited line under which most rose.
    Excerpt,
    /// At most so many of those that changed or, with nothing to compare, that counted.
    Changes(usize),
    /// At most so many of those that counted.
    All(usize),
}

type FileKey = (String, Vec<LineHash>);

/// It keeps what it has read and paired, since the benchmarks of a suite share their files.
pub struct Annotator {
    checkout: Checkout,
    texts: RefCell<HashMap<FileKey, Rc<SourceText>>>,
    pairings: RefCell<HashMap<[Vec<FileKey>; 2], Rc<Pairing>>>,
    has_paired_by_number: Cell<bool>,
}

/// The counts of one figure, by line.
pub struct Annotation<'a> {
    annotator: &'a Annotator,
    files: [Vec<&'a SourceFile>; 2],
    pairing: Rc<Pairing>,
    /// Each line's own counts, and its inclusive ones.
    counts: BTreeMap<Slot, [Counts; 2]>,
    total: Counts,
    divisors: Divisors,
}

/// The own and the inclusive count of each of the user's lines. The cost of inlined library code is
/// that of the line which led to it.
fn own_lines<'a>(side: &Attributed<'a>) -> BTreeMap<&'a SourceFile, BTreeMap<u32, [u64; 2]>> {
    let mut files = BTreeMap::<_, BTreeMap<_, [u64; 2]>>::new();
    let functions = as_compiled(side.functions).all().iter();
    for line in functions.flat_map(Function::lines) {
        let outwards = locations_of(line).rev();
        let own = outwards.filter_map(|at| Some((at.own_file()?, at.line)));
        // A closure can be on the line that calls it.
        let mut seen = BTreeSet::new();
        for (depth, (file, number)) in own.filter(|it| seen.insert(*it)).enumerate() {
            let Some(number) = number else { continue };
            let [own, inclusive] = files.entry(file).or_default().entry(number).or_default();
            *own += if depth == 0 { line.count() } else { 0 };
            *inclusive += line.count();
        }
    }
    files
}

fn key(file: &&SourceFile) -> FileKey {
    (file.path.clone(), file.hashes.clone())
}

impl Annotator {
    /// It takes source from the project that holds this folder.
    pub fn new(folder: &Path) -> Self {
        Self {
            checkout: Checkout::holding(folder),
            texts: RefCell::default(),
            pairings: RefCell::default(),
            has_paired_by_number: Cell::new(false),
        }
    }

    /// `None` if a side has no line of the user's.
    pub fn annotate<'a>(
        &'a self,
        old: Option<&Attributed<'a>>,
        new: &Attributed<'a>,
    ) -> Option<Annotation<'a>> {
        let sides = [old, Some(new)];
        let lines = sides.map(|it| it.map(own_lines).unwrap_or_default());
        if lines.iter().all(BTreeMap::is_empty) || sides.iter().flatten().any(|it| !it.has_lines())
        {
            return None;
        }
        let files = lines
            .each_ref()
            .map(|it| Vec::from_iter(it.keys().copied()));
        let pair = || Rc::new(Pairing::of(&files[0], &files[1]));
        let keys = files.each_ref().map(|it| it.iter().map(key).collect());
        let pairing = Rc::clone(self.pairings.borrow_mut().entry(keys).or_insert_with(pair));
        let mut counts = BTreeMap::<Slot, [Counts; 2]>::new();
        for (side, lines) in lines.iter().enumerate() {
            for (file, lines) in lines.values().enumerate() {
                for (&number, [own, inclusive]) in lines {
                    let slot = match side {
                        0 => pairing.slot_of_old(file, number),
                        _ => Slot::latest(file, number),
                    };
                    let sums = counts.entry(slot).or_default();
                    sums[0][side] += own;
                    sums[1][side] = sums[1][side].saturating_add(*inclusive);
                }
            }
        }
        if old.is_some() && files.iter().flatten().any(|it| it.hashes.is_empty()) {
            self.has_paired_by_number.set(true);
        }
        Some(Annotation {
            annotator: self,
            files,
            pairing,
            counts,
            total: sides.map(|it| it.map_or(0, |it| it.functions.total())),
            divisors: Divisors {
                old: old.map(|it| it.operations.clone()),
                new: new.operations.clone(),
            },
        })
    }

    /// What is amiss in the listings so far.
    pub fn warnings(&self) -> Vec<String> {
        let texts = self.texts.borrow();
        let lacking = texts.values().filter(|it| !it.is_whole);
        let lacking = BTreeSet::from_iter(lacking.map(|it| it.name.as_str()));
        let lacking = (!lacking.is_empty()).then(|| {
            format!(
                "the source of {} is not shown, or only in part: neither the project of the current \
                 folder nor its git history has the text that was counted",
                super::attribution::some_of(&Vec::from_iter(lacking))
            )
        });
        let by_number = self.has_paired_by_number.get().then(|| {
            "some lines are paired by their numbers, so one that has only moved shows a change: the \
             results are from an earlier pmcount, or the source was missing or newer than the program"
                .to_owned()
        });
        lacking.into_iter().chain(by_number).collect()
    }

    fn text_of(&self, file: &SourceFile) -> Rc<SourceText> {
        let mut texts = self.texts.borrow_mut();
        let read = || self.checkout.text_of(file).into();
        Rc::clone(texts.entry(key(&file)).or_insert_with(read))
    }
}

impl Annotation<'_> {
    /// Whether the results know the text of every file, without which lines cannot be paired for certain.
    pub fn is_certain(&self) -> bool {
        (self.files.iter().flatten()).all(|it| !it.hashes.is_empty())
    }

    /// The file with the first of the chosen lines comes first. `None` if no line is chosen.
    pub fn listing(&self, extent: Extent) -> Option<Listing> {
        let mut chosen = self.choose(extent);
        let first = *chosen.first()?;
        let edits = &self.pairing.edits;
        let lists_edits = match extent {
            Extent::Excerpt => edits.len() <= EXCERPT_LINES && !edits.contains_key(&first),
            Extent::Changes(_) | Extent::All(_) => edits.len() <= FEW_EDITS,
        };
        chosen.extend(edits.keys().filter(|_| lists_edits));
        let (mut order, mut by_file) = (Vec::new(), BTreeMap::<usize, BTreeSet<Slot>>::new());
        for slot in chosen {
            order.extend((!by_file.contains_key(&slot.file)).then_some(slot.file));
            by_file.entry(slot.file).or_default().insert(slot);
        }
        let context = if let Extent::All(_) = extent { 2 } else { 1 };
        let listed = |file| self.file(file, &by_file[&file], context);
        let files = Vec::from_iter(order.into_iter().map(listed));

        let less = |whole: Counts, part: &Counts| [whole[0] - part[0], whole[1] - part[1]];
        let lines = files.iter().flat_map(|it| it.hunks.iter().flatten());
        let shown = Vec::from_iter(lines.map(|it| &it.counts).filter(|it| **it != [0, 0]));
        let all = self
            .counts
            .values()
            .map(|it| &it[0])
            .filter(|it| **it != [0, 0]);
        let elsewhere = all.clone().fold(self.total, less);
        let others = counted((all.count() - shown.len()) as u64, "other line");
        let of_others = shown.into_iter().fold(less(self.total, &elsewhere), less);
        let mut rest = vec![
            (format!("({others})"), of_others),
            ("(libraries, and code with no line)".to_owned(), elsewhere),
            ("(total)".to_owned(), self.total),
        ];
        rest.retain(|row| row.1 != [0, 0]);
        Some(Listing {
            divisors: self.divisors.clone(),
            files,
            rest,
        })
    }

    /// The lines that matter most, in that order.
    fn choose(&self, extent: Extent) -> Vec<Slot> {
        let [old, new] = self.divisors.approximate();
        let change = |counts: Counts| counts[1] as f64 / new - counts[0] as f64 / old;
        let ranked = |size: &dyn Fn(&Slot, [Counts; 2]) -> f64, most| {
            let sizes = (self.counts.iter()).map(|(slot, it)| (size(slot, *it), it[1][1], *slot));
            let is_all = matches!(extent, Extent::All(_));
            let mut sizes = Vec::from_iter(sizes.filter(|it| it.0 > 0.0 || is_all));
            sizes.sort_by(|a, b| b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)));
            Vec::from_iter(sizes.into_iter().take(most).map(|it| it.2))
        };
        let if_edited = |slot: &Slot, [_, inclusive]: [Counts; 2]| match self
            .pairing
            .edits
            .contains_key(slot)
        {
            true => change(inclusive),
            false => 0.0,
        };
        match extent {
            Extent::Excerpt => {
                let own = ranked(&|_, [own, _]| change(own), EXCERPT_LINES);
                [ranked(&if_edited, 1), own].concat()
            }
            Extent::Changes(most) | Extent::All(most) => {
                let size =
                    |slot: &Slot, it: [Counts; 2]| change(it[0]).abs().max(if_edited(slot, it));
                ranked(&size, most)
            }
        }
    }

    fn file(&self, file: usize, chosen: &BTreeSet<Slot>, context: u32) -> ListedFile {
        let text_of = |side: usize| {
            let source = self.files[side][self.pairing.files[file][side]?];
            Some(self.annotator.text_of(source))
        };
        let latest = (text_of(1).or_else(|| text_of(0))).expect("a file is on one side at least");
        let mut slots = chosen.clone();
        for slot in chosen {
            let last = slot.number.saturating_add(context);
            let around = slot.number.saturating_sub(context).max(1)..=last;
            let around = around.filter(|it| *it as usize <= latest.lines.len());
            slots.extend(around.map(|number| Slot::latest(file, number)));
        }
        // A line that was added looks dearer than it is without the one that it replaces.
        let removed = self
            .counts
            .keys()
            .filter(|it| it.version != Version::Latest);
        let is_beside =
            |it: &&Slot| it.file == file && slots.contains(&Slot::latest(file, it.number));
        slots.extend(Vec::from_iter(removed.filter(is_beside)));
        let line = |slot: &Slot| {
            let (number, text) = match slot.version {
                Version::Removed(number) => (number, text_of(0)),
                Version::Latest => (slot.number, Some(Rc::clone(&latest))),
            };
            let text = text.and_then(|it| it.lines.get(number.checked_sub(1)? as usize).cloned());
            let [counts, inclusive] = self.counts.get(slot).copied().unwrap_or_default();
            ListedLine {
                number,
                edit: self.pairing.edits.get(slot).copied().unwrap_or(Edit::Kept),
                counts,
                inclusive,
                text: text.unwrap_or_default(),
            }
        };
        let slots = Vec::from_iter(slots);
        let hunks = slots.chunk_by(|above, below| below.number - above.number <= 1);
        ListedFile {
            name: latest.name.clone(),
            hunks: hunks
                .map(|it| dedented(it.iter().map(line).collect()))
                .collect(),
        }
    }
}

/// The indentation that all lines of a hunk share only takes room.
fn dedented(mut hunk: Vec<ListedLine>) -> Vec<ListedLine> {
    let indents = hunk
        .iter()
        .filter_map(|line| line.text.find(|it| it != ' '));
    let margin = indents.min().unwrap_or(0);
    for line in &mut hunk {
        line.text.drain(..margin.min(line.text.len()));
    }
    hunk
}
