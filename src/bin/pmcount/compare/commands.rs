//! From the text of each command to a program and its arguments.
//!
//! A shell's start-up would be counted with the command, so there is one only if it is needed. Then
//! all the commands get it, or they could not be compared.

use std::ffi::OsString;

use anyhow::{Context, ensure};

use super::arguments::CompareArguments;

const DEFAULT_SHELL: &str = "sh";
/// `--shell` takes this word and the next as hyperfine does.
const NO_SHELL: &str = "none";
const DEFAULT: &str = "default";
/// Only a shell can run a command that starts with one of these.
const SHELL_WORDS: [&str; 9] = [
    "!", ".", ":", "cd", "command", "eval", "exec", "exit", "ulimit",
];

pub struct Commands {
    pub words: Vec<Vec<OsString>>,
    /// A note, if a shell is used that nobody asked for.
    pub note: Option<String>,
}

pub fn split(arguments: &CompareArguments) -> anyhow::Result<Commands> {
    let texts = || arguments.command.iter().map(|text| text.trim());
    let in_need = texts().find(|text| needs_shell(text));
    let (shell, note) = match arguments.shell.as_deref() {
        Some(NO_SHELL) => (None, None),
        Some(DEFAULT) => (Some(DEFAULT_SHELL), None),
        Some(shell) => (Some(shell), None),
        None if arguments.no_shell => (None, None),
        None => in_need
            .map(|text| {
                let note = format!(
                    "`{text}` needs a shell, so every command is run by `{DEFAULT_SHELL} -c`, which \
                     is counted too"
                );
                (DEFAULT_SHELL, note)
            })
            .unzip(),
    };
    let of_text = |text: &str| {
        ensure!(!text.is_empty(), "a command is empty");
        Ok(match shell {
            Some(shell) => [words(shell)?, vec!["-c".into(), text.into()]].concat(),
            None => words(text)?,
        })
    };
    Ok(Commands {
        words: texts().map(of_text).collect::<anyhow::Result<_>>()?,
        note,
    })
}

fn words(text: &str) -> anyhow::Result<Vec<OsString>> {
    let words = shlex::split(text).with_context(|| {
        format!(
            "cannot split `{text}` into words: a quote is not closed, or it ends in a backslash"
        )
    })?;
    ensure!(!words.is_empty(), "`{text}` names no program");
    Ok(words.into_iter().map(OsString::from).collect())
}

/// Whether a shell would do more than split the text into words.
fn needs_shell(text: &str) -> bool {
    let first = text.split_whitespace().next().unwrap_or_default();
    let is_variable = |name: &str| {
        name.chars()
            .all(|it| it.is_ascii_alphanumeric() || it == '_')
    };
    if SHELL_WORDS.contains(&first) || first.split_once('=').is_some_and(|it| is_variable(it.0)) {
        return true;
    }
    let (mut letters, mut quote, mut previous) = (text.chars(), None, ' ');
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (Some(open), _) if letter == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = letters.next(),
            (_, '$' | '`') => return true,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(letter),
            (None, '~') if previous.is_whitespace() => return true,
            (None, '|' | '&' | ';' | '<' | '>' | '(' | ')' | '*' | '?' | '[' | '\n') => {
                return true;
            }
            (None, _) => {}
        }
        previous = letter;
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_syntax_outside_quotes_needs_a_shell() {
        for plain in [
            "ls -l",
            "grep 'a|b$' \"x;y\" c\\*",
            "git diff HEAD~1 --color=never",
            "./a=b \"it's\" \"\\$5\"",
        ] {
            assert!(!needs_shell(plain), "{plain}");
        }
        for script in [
            "a | b", "a >f", "ls *.rs", "A=1 b", "ls ~/x", "a \"$B\"", "exit 1", "a\nb",
        ] {
            assert!(needs_shell(script), "{script}");
        }
    }
}
