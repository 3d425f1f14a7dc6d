//! The lines of a parameter file. It uses nothing but the standard library, so that its fuzz target
//! can be built without the engine.

/// A card image has 80 columns, of which editors fill the last 8 with a sequence number.
const CARD: usize = 80;
const CARD_TEXT: usize = 72;

/// Each line's number, name in capitals, and value. Errors quote nothing, as such files hold passwords.
pub fn statements(text: &str) -> Result<Vec<(usize, String, String)>, String> {
    let mut statements: Vec<(usize, String, String)> = Vec::new();
    // How many parentheses the last value has left open, if it starts with one.
    let mut open = 0;
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\u{1a}', '\0']).replace("\r\n", "\n");
    for (at, line) in text.split(['\n', '\r', '\u{85}']).flat_map(cards).enumerate() {
        let line = without_comment(without_number(line)).trim();
        let is_name =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match (statements.last_mut(), line.split_once('=')) {
            _ if line.is_empty() || line.starts_with('*') => {}
            (Some((.., value)), _) if open > 0 => {
                *value += line;
                open += opened(line);
            }
            (_, Some((name, value))) if is_name(name.trim()) => {
                let value = value.trim().trim_matches(['"', '\'']);
                open = if value.starts_with('(') { opened(value) } else { 0 };
                statements.push((at + 1, name.trim().to_uppercase(), value.into()));
            }
            (Some((.., value)), _) if value.ends_with(',') => {
                *value += line;
                open += if value.starts_with('(') { opened(line) } else { 0 };
            }
            _ => {
                return Err(format!(
                    "line {} is not NAME=value; start a comment with /*, and save the file as ASCII",
                    at + 1
                ));
            }
        }
    }
    match statements.last() {
        Some((line, name, _)) if open > 0 => Err(format!("line {line}: the ( of {name} is never closed")),
        _ => Ok(statements),
    }
}

fn opened(text: &str) -> isize {
    text.matches('(').count() as isize - text.matches(')').count() as isize
}

/// A member that was sent as it is stored has no line ends between its cards.
fn cards(line: &str) -> Vec<&str> {
    if line.len() > CARD
        && line.len().is_multiple_of(CARD)
        && line.is_ascii()
        && line[..CARD].contains("    ")
    {
        (0..line.len()).step_by(CARD).map(|start| &line[start..start + CARD]).collect()
    } else {
        vec![line]
    }
}

fn without_number(line: &str) -> &str {
    match line.split_at_checked(CARD_TEXT) {
        Some((text, number))
            if line.len() == CARD && text.ends_with(' ') && number.bytes().all(|it| it.is_ascii_digit()) =>
        {
            text
        }
        _ => line,
    }
}

fn without_comment(line: &str) -> &str {
    let mut is_quoted = false;
    let start = line.as_bytes().windows(2).position(|pair| {
        is_quoted ^= pair[0] == b'"';
        pair == b"/*" && !is_quoted
    });
    &line[..start.unwrap_or(line.len())]
}

#[cfg(any(test, fuzzing))]
pub mod fuzzing {
    pub fn seeds() -> Vec<Vec<u8>> {
        let lines = ["/* a remark", "dbid = \"a/*b\" /* why", "* TRACE=1", "A=(b,", "  (c))", "LIST=a,", "b"];
        let forms = [
            format!("\u{feff}{}\u{1a}", lines.join("\r\n")),
            lines.map(|line| format!("{line:72}00010000")).concat(),
        ];
        forms.map(String::into_bytes).into()
    }

    pub fn run(input: &[u8]) -> bool {
        let Ok(statements) = super::statements(&String::from_utf8_lossy(input)) else { return false };
        assert!(statements.is_sorted_by(|one, next| one.0 < next.0));
        assert!(statements.iter().all(|(_, name, value)| !name.is_empty() && !value.contains(['\r', '\n'])));
        !statements.is_empty()
    }

    #[test]
    fn the_seeds_are_read() {
        assert!(seeds().iter().all(|seed| run(seed)));
    }
}
