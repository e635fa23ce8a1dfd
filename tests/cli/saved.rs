//! Saved results with counts by function.

use serde_json::{Value, json};

pub const TRANSLATED: &str = "instructions-translated:u";

/// A result with these functions. The loader chose `memcpy`.
pub fn with_functions(name: &str, functions: &[(&str, u64)]) -> Value {
    let total: u64 = functions.iter().map(|(_, count)| count).sum();
    let list = Value::from_iter(functions.iter().map(|(name, count)| match *name {
        "memcpy" => json!({"name": name, "count": count, "chosen_by": "loader"}),
        _ => json!({"name": name, "count": count}),
    }));
    json!({"format": "pmcount-results", "version": 1, "name": name, "runs": 5, "events": [{
        "name": TRANSLATED, "unit": "count", "min": total, "median": total, "max": total, "cv": 0,
        "functions": {"iterations": 1, "list": list},
    }]})
}

pub fn functions_of(result: &mut Value) -> &mut Value {
    &mut result["events"][0]["functions"]
}

/// The baseline of the manual's examples.
pub fn sort() -> Value {
    with_functions(
        "sort",
        &[
            ("tree::walk", 450),
            ("tree::append", 400),
            ("memcpy", 100),
            ("main", 50),
        ],
    )
}

/// `main` counts 10 itself, and calls `leaf`, which counts 30 each time.
pub fn with_calls(calls: u64) -> Value {
    let mut result = with_functions("a", &[("leaf", 30 * calls), ("main", 10)]);
    functions_of(&mut result)["call_paths"] = json!([
        {"caller": null, "function": 1, "count": 10, "calls": 1},
        {"caller": 0, "function": 0, "count": 30 * calls, "calls": calls},
    ]);
    result
}

/// `main` counts 10 itself, and more on a line of `inner`, which is inlined through `outer`.
pub fn with_lines(line: u32, count: u64) -> Value {
    let mut result = with_functions("a", &[("main", count + 15)]);
    functions_of(&mut result)["list"][0]["lines"] = json!([
        {"file": "lib.rs", "line": line, "inlined": ["outer", "inner"], "count": count},
        {"file": "main.rs", "line": 3, "count": 10},
        {"file": null, "line": null, "inlined": ["outer"], "count": 5},
    ]);
    result
}

/// 100,000 functions that count `each`.
pub fn huge(each: u64) -> Value {
    let names = Vec::from_iter((0..100_000).map(|number| format!("f{number}")));
    with_functions(
        "a",
        &Vec::from_iter(names.iter().map(|name| (name.as_str(), each))),
    )
}

/// What a page of the manual shows below a command.
pub fn shown_in<'a>(page: &'a str, command: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!("$ pmcount {command}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

/// The cells of the first row of a table of functions that ends with `name`.
#[track_caller]
pub fn row_of<'a>(text: &'a str, name: &str) -> Vec<&'a str> {
    let cells =
        |line: &'a str| Vec::from_iter(line.split("  ").map(str::trim).filter(|it| !it.is_empty()));
    let mut rows = text.lines().map(cells);
    let mut row = (rows.find(|row| row.last() == Some(&name)))
        .unwrap_or_else(|| panic!("no row {name:?} in:\n{text}"));
    row.pop();
    row
}
