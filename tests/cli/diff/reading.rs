//! Results as shells and editors leave them.

use std::fs::File;
use std::io::Write;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use super::{diff, gate, profile, result};
use crate::common::{Folder, Run};

fn saved(min: u64) -> String {
    format!("{:#}\n", result("größe", min, None))
}

#[test]
fn a_byte_order_mark_and_utf16_change_nothing() {
    let clean = gate(saved(100), saved(200), "1%").exits(3).prints("größe");
    let marked = format!("\u{feff}{}", saved(200).replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(bytes).collect();
    let forms: [Vec<u8>; 4] = [
        marked.clone().into(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        ("\n".repeat(10_000) + &saved(200)).into(),
    ];
    for new in forms {
        assert_eq!(gate(saved(100), new, "1%").exits(3).stdout, clean.stdout);
    }
}

#[test]
fn files_of_results_can_be_joined() {
    for mark in ["", "\u{feff}"] {
        let first = result("a", 1, None);
        let joined = |min| format!("{mark}[{first}]\n{mark}[{}]\n", saved(min));
        gate(joined(100), joined(200), "1%")
            .exits(3)
            .prints("1 of 2 unchanged");
    }
}

#[test]
fn spaces_in_a_limit_change_nothing() {
    let folder = Folder::with("old", saved(100));
    folder.write("new", saved(102));
    for (limit, status) in [("1 %", 3), (" 2% ", 0), ("1\r", 3)] {
        let run = folder.run(["diff", "old", "new", "--max-increase", limit]);
        run.exits(status);
    }
}

#[test]
fn every_reader_of_profiles_takes_standard_input() {
    let folder = Folder::with("run", profile(&[("parse", 7)]));
    for arguments in ["report -", "export - -f folded", "aggregate run - --json"] {
        let input = File::open(folder.path("run")).unwrap();
        let run = Run::of(folder.command().args(arguments.split(' ')).stdin(input));
        run.exits(0).prints("parse");
    }
}

#[test]
fn a_log_line_is_quoted_as_the_cause() {
    for line in ["note: ASLR off", "[INFO] go", "[2024-05-01] go", "12:00 go"] {
        gate(saved(1), format!("\n{line}\n{}", saved(1)), "1%")
            .exits(1)
            .notes(&format!("line 2 is not JSON: `{line}`"));
        gate(saved(1), format!("{}{line}\n", saved(1)), "1%")
            .exits(1)
            .notes(&format!("is not JSON: `{line}`"));
    }
    gate(saved(1), b"{\"name\": \"gr\xf6\xdfe\"}", "1%")
        .exits(1)
        .notes("UTF-8");
}

#[test]
fn standard_input_may_come_in_pieces() {
    let results = [100, 200].map(|min| format!("\n{}", saved(min)).into_bytes());
    let profiles = [100, 200].map(|count| profile(&[("a", count)]));
    for name in ["-", "/dev/stdin"] {
        for [old, new] in [&results, &profiles] {
            let folder = Folder::with("old", old);
            let mut command = folder.command();
            command.args(["diff", "old", name, "--max-increase=1%"]);
            command.stdin(Stdio::piped()).stdout(Stdio::null());
            let mut child = command.spawn().unwrap();
            let mut pipe = child.stdin.take().unwrap();
            pipe.write_all(&new[..1]).unwrap();
            thread::sleep(Duration::from_millis(200));
            pipe.write_all(&new[1..]).unwrap();
            drop(pipe);
            assert_eq!(child.wait().unwrap().code(), Some(3));
        }
    }
    Folder::new()
        .run(["diff", "-", "-"])
        .exits(1)
        .notes("only one");
}

#[test]
fn a_file_has_up_to_exactly_the_limit_of_events() {
    let with_events = |events| {
        let mut result = super::result("a", 1, None);
        let event = |at| serde_json::json!({"name": format!("e{at}"), "unit": "count", "min": 1, "median": 1, "max": 1});
        result["events"] = (0..events).map(event).collect();
        result.to_string()
    };
    diff(with_events(2000), with_events(2000), "").exits(0);
    diff(with_events(2000), with_events(2001), "")
        .exits(1)
        .notes("over 2000 events");
}
