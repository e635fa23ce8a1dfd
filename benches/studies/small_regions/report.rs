//! Errors and thresholds, as a table, a CSV file and a plot.

use crate::common::{Axis, Lines, Result, Rig, Series, Study, Table};
use crate::measure::{Curve, Quantity};
use crate::walk::{EACH_LINE, LINE_BYTES, SET_UP};

const PUBLISHED: &str = "\
Published for perf-cpp on Zen 4, Skylake and Sapphire Rapids: rdpmc adds about 400 instructions, \
                         and
is within 5% from 12,000 instructions or 4,000 loads, and within 1% from 49,000 or 16,000. ioctl \
                         adds
3,000 to 11,200, and is within 5% from 98,000 to 393,000 instructions.";

/// One size of one curve.
struct Point {
    lines: u64,
    count: u64,
    /// What the loop alone executes. For cycles it is the count less that of an empty region.
    expected: u64,
    /// What the count has beyond the loop and its set-up.
    excess: i64,
}

impl Point {
    fn percent(&self) -> f64 {
        100.0 * self.excess as f64 / self.expected as f64
    }

    fn per_line(&self) -> f64 {
        (self.expected as f64 + self.excess as f64) / self.lines as f64
    }

    fn bytes(&self) -> u64 {
        self.lines * LINE_BYTES as u64
    }
}

fn points(curve: &Curve) -> Vec<Point> {
    let point = |&(lines, count): &(u64, u64)| {
        let known = curve.quantity.of(EACH_LINE).map(|each| each * lines);
        let expected = known.unwrap_or(count.saturating_sub(curve.empty));
        let set_up = curve.quantity.of(SET_UP).unwrap_or(0);
        let excess = count as i64 - (expected + set_up) as i64;
        Point {
            lines,
            count,
            expected,
            excess,
        }
    };
    curve.points.iter().map(point).collect()
}

/// The smallest region from which every larger one is within `percent`.
fn threshold(points: &[Point], percent: f64) -> String {
    let within = points
        .iter()
        .rev()
        .take_while(|point| point.percent().abs() <= percent);
    within
        .last()
        .map_or("not reached".into(), |point| point.expected.to_string())
}

pub fn write(study: &Study, curves: &[Curve]) -> Result<()> {
    let mut summary = Table::new([
        "Event",
        "Method",
        "Bracket",
        "Error at 1 KB",
        "5% from",
        "1% from",
    ]);
    let mut details = Table::new([
        "event",
        "method",
        "bytes",
        "count",
        "loop",
        "set_up",
        "excess",
        "error_percent",
        "bracket",
    ]);
    let mut panels = Vec::new();
    let mut most_bytes = 0;
    for quantity in Quantity::ALL {
        let name = quantity.name();
        let mut series = Vec::new();
        for curve in curves.iter().filter(|curve| curve.quantity == quantity) {
            let points = points(curve);
            summary.row([
                name.into(),
                curve.method.clone(),
                curve.empty.to_string(),
                points[0].excess.to_string(),
                threshold(&points, 5.0),
                threshold(&points, 1.0),
            ]);
            for point in &points {
                most_bytes = most_bytes.max(point.bytes());
                details.row([
                    name.into(),
                    curve.method.clone(),
                    point.bytes().to_string(),
                    point.count.to_string(),
                    point.expected.to_string(),
                    quantity.of(SET_UP).unwrap_or(0).to_string(),
                    point.excess.to_string(),
                    format!("{:.4}", point.percent()),
                    curve.empty.to_string(),
                ]);
            }
            series.push(Series {
                name: curve.method.clone(),
                points: points
                    .iter()
                    .map(|it| (it.bytes() as f64, it.per_line()))
                    .collect(),
            });
        }
        if !series.is_empty() {
            panels.push(panel(quantity, series));
        }
    }
    study.print(
        &format!("Regions of 1 to {} KB", most_bytes / 1024),
        &summary,
    );
    println!(
        "Figures are in the row's event. The bracket is the count of an empty region. The error \
         is the\ncount less the loop and its set-up ({} instructions, {} loads); for cycles it is \
         the bracket.",
        SET_UP.instructions, SET_UP.loads
    );
    match study.rig {
        Rig::Simulated => println!("Cycles and the kernel's share are a model on this rig."),
        Rig::Qemu => println!("Cycles follow instructions on this rig."),
        Rig::Host => {}
    }
    println!("\n{PUBLISHED}\n");
    study.write_csv("", &details)?;
    study.write_lines("", &panels)
}

fn panel(quantity: Quantity, series: Vec<Series>) -> Lines {
    let name = quantity.name();
    Lines {
        title: match quantity.of(EACH_LINE) {
            Some(each) => format!("{name} (the loop has {each})"),
            None => name.into(),
        },
        x: Axis::logarithmic("bytes visited"),
        y: Axis::linear("count for each cache line"),
        series,
    }
}
