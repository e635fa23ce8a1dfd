//! A flame graph, drawn by inferno.

use std::fmt::Write as _;
use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;
use inferno::flamegraph::{self, Options, TextTruncateDirection};

use crate::shared::escape::{escaped, trim_proof};
use crate::shared::stacks::{Cut, LONG_LABELS, Stacks};

/// Frames narrower than one part in this many are not drawn.
const RESOLUTION: u64 = 10_000;
const MAX_STACK_BYTES: usize = 1 << 30;
/// inferno needs all the stacks in memory at once.
const CUTS: [Cut; 3] = [
    LONG_LABELS,
    Cut {
        characters: 256,
        past_bytes: 32 << 20,
    },
    Cut {
        characters: 64,
        past_bytes: 32 << 20,
    },
];

/// Characters that mean something in inferno's input, and the control characters that stand in
/// for them until it has drawn the picture. Escaped text has none of the latter.
const STAND_INS: [(u8, u8); 3] = [(b';', 1), (b' ', 2), (b']', 3)];

/// inferno's colour scale multiplies a change by 150, in 63 bits.
const MAX_COMPARED: u64 = 1 << 55;

/// The words around the picture.
pub struct Caption {
    pub path: PathBuf,
    /// What was counted.
    pub subject: String,
    pub remarks: Vec<String>,
    pub unit: String,
    pub frame_kind: &'static str,
}

pub fn write(stacks: &Stacks, caption: &Caption, out: &mut dyn Write) -> anyhow::Result<()> {
    let (path, total) = (&caption.path, stacks.total());
    ensure!(
        total.count > 0,
        "nothing was counted in {path:?}, so there is no flame graph to draw"
    );
    ensure!(
        !stacks.has_baseline || total.larger() <= MAX_COMPARED,
        "a differential flame graph holds counts up to 2^55"
    );
    let mut lines = String::new();
    stacks.each_stack(
        frame,
        (total.count / RESOLUTION).max(1),
        &CUTS,
        |stack, counts| {
            ensure!(
                lines.len() < MAX_STACK_BYTES,
                "the stacks of {path:?} come to more than 1 GiB of text; lower --max-depth"
            );
            Ok(writeln!(lines, "{stack} {counts}")?)
        },
    )?;

    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let mut options = Options::default();
    options.title = escaped(&format!("{} in {file}", caption.subject), |_, _| false);
    options.subtitle = Some(caption.remarks.join("; "));
    options.count_name = escaped(&caption.unit, |_, _| false);
    options.name_type = caption.frame_kind.to_owned();
    options.min_width = 100.0 / RESOLUTION as f64;
    options.text_truncate_direction = TextTruncateDirection::Right;
    // With the default, text runs over the edge of its frame.
    options.font_width = 0.66;
    options.deterministic = true;
    // This keeps our order, reversed. Sorted as text, `a2` would split `a` from `a;b`.
    options.flame_chart = true;

    let mut picture = Vec::new();
    flamegraph::from_lines(&mut options, lines.lines().rev(), &mut picture)?;
    swap(
        &mut picture,
        STAND_INS.map(|(text, stand_in)| (stand_in, text)),
    );
    // XML forbids `]]>` in text, but inferno has escaped every `>`.
    Ok(out.write_all(&picture)?)
}

fn frame(label: &str) -> String {
    let mut bytes = trim_proof(label).into_bytes();
    swap(&mut bytes, STAND_INS);
    String::from_utf8_lossy(&bytes).into_owned()
}

fn swap(bytes: &mut [u8], pairs: [(u8, u8); STAND_INS.len()]) {
    for byte in bytes {
        if let Some((_, new)) = pairs.iter().find(|(old, _)| old == byte) {
            *byte = *new;
        }
    }
}
