//! Different machines, and `--strict`.

use serde_json::{Value, json};

use super::{diff, gate_results, profile, result};

fn on(machine: Value, name: &str, min: u64) -> Value {
    let mut result = result(name, min, None);
    result["machine"] = machine;
    result
}

#[test]
fn a_vanished_benchmark_fails_and_a_new_one_does_not() {
    let here = |name, min| on(json!({"cpu": "Zen"}), name, min);
    let (both, one) = (json!([here("a", 9), here("b", 9)]), here("a", 9));
    gate_results(&both, &one, "1%").exits(0);
    gate_results(&one, &both, "1% --strict")
        .exits(0)
        .prints("Passed");
    for options in [
        "--strict",
        "--strict --max-increase 1%",
        "--strict --markdown",
    ] {
        let run = diff(both.to_string(), one.to_string(), options)
            .exits(1)
            .prints("Failed under --strict: 1 benchmark vanished.")
            .notes("`b` is only in old");
        assert!(!run.stdout.contains("Passed"));
    }
    let report = gate_results(&both, &one, "1% --strict --json")
        .exits(1)
        .json();
    assert_eq!(
        (&report["outcome"], &report["vanished"]),
        (&json!("undecided"), &json!(["b"]))
    );
    gate_results(&both, &here("a", 99), "1% --strict")
        .exits(3)
        .prints("1 benchmark vanished");
    diff(one.to_string(), one.to_string(), "--strict")
        .exits(0)
        .prints("Passed");
    diff(
        profile(&[("a", 1), ("b", 1)]),
        profile(&[("a", 1)]),
        "--strict",
    )
    .exits(1)
    .prints("1 label vanished");
}

#[test]
fn another_machine_is_a_warning_unless_strict() {
    for (field, title) in [
        ("cpu", "CPU"),
        ("libc", "libc"),
        ("target", "target"),
        ("engine", "engine"),
    ] {
        let [old, new] = ["x", "y"].map(|value| on(json!({field: value}), "a", 9));
        let phrase = format!("{title}: x, then y");
        gate_results(&old, &new, "1%")
            .exits(0)
            .prints("The machines differ")
            .notes(&phrase);
        gate_results(&old, &new, "1% --markdown")
            .exits(0)
            .prints(&phrase);
        let run = gate_results(&old, &new, "1% --strict --json")
            .exits(1)
            .notes("--strict");
        assert_eq!(run.json()["machine_differences"], json!([phrase]));
        assert_eq!(gate_results(&old, &old, "1% --strict").exits(0).stderr, "");
    }
}

#[test]
fn a_file_with_no_machine_passes_with_a_warning() {
    let (old, new) = (result("a", 9, None), on(json!({"cpu": "Zen"}), "a", 9));
    assert_eq!(gate_results(&old, &new, "1%").exits(0).stderr, "");
    gate_results(&old, &new, "1% --strict")
        .exits(0)
        .prints("not known whether the machines differ")
        .notes("old does not record its machine");
}
