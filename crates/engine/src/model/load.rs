//! Reading and validating a model file.

use std::fmt;
use std::io::Read;
use std::path::Path;

use bytesize::ByteSize;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use wakeline_core::{Error, ErrorKind, Result};

use super::Model;
use super::ibm::{odbc_string, odbc_value};

const LARGEST_FILE: ByteSize = ByteSize::mib(16);
const SMALLEST_LOG: ByteSize = ByteSize::mib(1);
const LONGEST_NAME: usize = 100;

impl Model {
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(&Self::read(path)?, path, &|name| std::env::var(name).ok())
    }

    /// The text of a model's file.
    pub fn read(path: &Path) -> Result<String> {
        let mut text = String::new();
        let read = std::fs::File::open(path)
            .and_then(|file| file.take(LARGEST_FILE.0 + 1).read_to_string(&mut text));
        let refuse = |cause: &dyn fmt::Display, fix: &str| {
            invalid(format_args!("cannot read the model {}: {cause}", path.display()), fix)
        };
        match read {
            Ok(length) if length as u64 > LARGEST_FILE.0 => {
                Err(refuse(&format_args!("it is larger than {LARGEST_FILE}"), "name a wakeline.toml with -c"))
            }
            Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                Err(refuse(&"it is not UTF-8", "save it as UTF-8"))
            }
            Err(error) => {
                Err(refuse(&error, "name a model with -c, or write one with `wakeline init SOURCE TARGET`"))
            }
            Ok(_) => Ok(text),
        }
    }

    /// The model that `text` would be in the file `path`.
    pub fn parse(text: &str, path: &Path, environment: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let mut model: Self = toml::from_str(text).map_err(|error| syntax_error(&error, text, path))?;
        model.folder = path.parent().unwrap_or(path).into();
        for (name, server) in &mut model.servers {
            server.url = expand(&server.url, environment).map_err(|error| error.on_server(name))?;
        }
        model.take_parameters()?;
        let problems = model.problems();
        if problems.is_empty() {
            return Ok(model);
        }
        Err(Error::new(ErrorKind::Usage, format_args!("{}: {}", path.display(), problems.join("\n  and: "))))
    }

    fn problems(&self) -> Vec<String> {
        let mut problems = self.condense_problems();
        problems.extend(self.unload_problems());
        problems.extend(self.two_way_problems());
        problems.extend(self.ibm_problems());
        if self.servers.is_empty() {
            problems.push("it has no server; `wakeline init SOURCE TARGET` writes a model".into());
        }
        let mut refer = |user: &dyn fmt::Display, server: &String| {
            if !self.servers.contains_key(server) {
                let fix = suggestion(server, self.servers.keys().map(String::as_str))
                    .unwrap_or(format!("add [server.{server}]"));
                problems.push(format!("{user} names the unknown server {server}; {fix}"));
            }
        };
        for registration in &self.registrations {
            refer(&format_args!("the registration of {}", registration.table), &registration.server);
        }
        for (name, subscription) in &self.subscriptions {
            [&subscription.source, &subscription.target]
                .into_iter()
                .for_each(|server| refer(&format_args!("subscription {name}"), server));
        }
        for (name, subscription) in &self.subscriptions {
            problems.extend(subscription.maps.iter().filter_map(|map| map.problem()));
            if subscription.tables.is_empty() && subscription.maps.is_empty() {
                problems.push(format!(
                    "subscription {name} has no tables; list them, or write tables = [\"*\"] for all"
                ));
            }
        }
        for name in self.servers.keys().chain(self.subscriptions.keys()).chain(self.jobs.keys()) {
            if name.is_empty() || name.len() > LONGEST_NAME || name.contains(char::is_control) {
                problems
                    .push(format!("{name:?} cannot be a name; use 1 to {LONGEST_NAME} printable characters"));
            }
        }
        for (name, _) in self.servers.iter().filter(|(_, server)| server.log_limit < SMALLEST_LOG) {
            problems.push(format!(
                "the log_limit of server {name} is below {SMALLEST_LOG}; give a size such as \"20GiB\""
            ));
        }
        problems
    }
}

/// Names the line but does not quote it, since it may hold a password.
fn syntax_error(error: &toml::de::Error, text: &str, path: &Path) -> Error {
    let line = error
        .span()
        .map_or(1, |span| text.as_bytes()[..span.start].iter().filter(|&&byte| byte == b'\n').count() + 1);
    let at = format!("{}, line {line}", path.display());
    let message = error.message();
    let Some((what, rest)) = [("key", "unknown field `"), ("value", "unknown variant `")]
        .into_iter()
        .find_map(|(what, prefix)| Some((what, message.strip_prefix(prefix)?)))
    else {
        let message = match message
            .strip_prefix("invalid type: string")
            .and_then(|rest| rest.rsplit_once(", expected"))
        {
            Some((_, expected)) => format!("found a string, expected{expected}"),
            None => message.into(),
        };
        let cause = format!("{at}: {message}");
        return match lookalike(text.lines().nth(line - 1).unwrap_or_default()) {
            Some(fix) => invalid(cause, fix),
            None => Error::new(ErrorKind::Usage, cause),
        };
    };
    let words: Vec<&str> = rest.split('`').step_by(2).filter(|word| !word.is_empty()).collect();
    let (unknown, known) = words.split_first().map_or(("", &[][..]), |(unknown, known)| (*unknown, known));
    let fix =
        suggestion(unknown, known.iter().copied()).unwrap_or(format!("use one of {}", known.join(", ")));
    invalid(format_args!("{at}: unknown {what} {unknown}"), &fix)
}

/// The fix for a character that web pages and word processors put in, and that is hard to see.
fn lookalike(line: &str) -> Option<&'static str> {
    line.chars().find_map(|letter| match letter {
        '\u{a0}' | '\u{202f}' | '\u{3000}' | '\u{200b}' => {
            Some("the line has a no-break or other special space; type a plain one in its place")
        }
        '\u{2018}'..='\u{201f}' => Some("the line has curly quotes; type straight ones in their place"),
        _ => None,
    })
}

/// Proposes the candidate that `wrong` is most likely a slip for.
pub fn suggestion<'a>(wrong: &str, candidates: impl Iterator<Item = &'a str>) -> Option<String> {
    let likeness = |candidate: &str| strsim::jaro_winkler(&wrong.to_lowercase(), &candidate.to_lowercase());
    let nearest =
        candidates.map(|candidate| (likeness(candidate), candidate)).max_by(|a, b| a.0.total_cmp(&b.0))?;
    (nearest.0 > 0.75).then(|| format!("did you mean {}?", nearest.1))
}

/// Replaces each `${NAME}`. In the user or password, the value is percent-encoded, so that any password works.
fn expand(url: &str, environment: &dyn Fn(&str) -> Option<String>) -> Result<String> {
    let (mut expanded, mut rest) = (String::new(), url);
    while let Some((before, after)) = rest.split_once("${") {
        let Some((name, after)) = after.split_once('}') else {
            return Err(invalid("the url has a ${ without its }", "write ${NAME}"));
        };
        let value = environment(name).ok_or_else(|| {
            invalid(format_args!("the url uses the variable {name}, which is not set"), "set it")
        })?;
        expanded += before;
        if odbc_string(&expanded).is_some() {
            expanded += &odbc_value(&expanded, &value);
        } else if expanded.contains("://") && after.contains('@') || expanded.ends_with("password=") {
            expanded.extend(utf8_percent_encode(&value, NON_ALPHANUMERIC));
        } else {
            expanded += &value;
        }
        rest = after;
    }
    Ok(expanded + rest)
}

fn invalid(cause: impl fmt::Display, fix: &str) -> Error {
    Error::new(ErrorKind::Usage, cause).with_fix(fix)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODEL: &str = "[server.a]\nurl = 'postgres://app:${SECRET}@${HOST}/shop'\n\n[subscription.s]\nsource = 'a'\ntarget = 'a'\ntables = ['t']\n";

    fn parse(text: &str) -> Result<Model> {
        Model::parse(text, Path::new("m.toml"), &|name| match name {
            "SECRET" => Some("p/w@d".into()),
            "ODD" => Some("a;b}%".into()),
            "HOST" => Some("db:5433".into()),
            _ => None,
        })
    }

    fn complaint(from: &str, to: &str) -> String {
        parse(&MODEL.replace(from, to)).err().unwrap().to_string()
    }

    #[test]
    fn variables_expand_however_the_file_was_saved() {
        for text in [MODEL.into(), format!("\u{feff}{}", MODEL.replace('\n', "\r\n"))] {
            assert_eq!(parse(&text).unwrap().servers["a"].url, "postgres://app:p%2Fw%40d@db:5433/shop");
        }
    }

    #[test]
    fn a_variable_stays_one_value_of_a_connection_string() {
        for written in ["${ODD}", "{${ODD}}"] {
            let model = parse(&format!("[server.a]\nurl = 'odbc:DSN=${{HOST}};password={written}'")).unwrap();
            assert_eq!(model.servers["a"].url, "odbc:DSN=db:5433;password={a;b}}%}");
        }
    }

    #[test]
    fn mistakes_name_their_line_and_the_nearest_word() {
        assert_eq!(
            complaint("tables", "Tabels"),
            "m.toml, line 7: unknown key Tabels\n  fix: did you mean tables?"
        );
        assert!(complaint("target = 'a'", "target = 'A'").contains("unknown server A; did you mean a?"));
        assert!(complaint("${HOST}", "${NOWHERE}").contains("NOWHERE, which is not set"));
        assert!(complaint("tables = ['t']", "").contains("has no tables"));
        assert!(complaint("tables = ", "tables =\u{a0}").contains("no-break"));
        assert!(complaint("'t'", "\u{201c}t\u{201d}").contains("curly quotes"));
        assert!(complaint(MODEL, "").contains("has no server"));
    }

    #[test]
    fn a_mistake_never_shows_a_password() {
        for line in
            ["[server.a]\nurl = postgres://app:hunter2@db", "[server]\na = 'postgres://app:hunter2@db'"]
        {
            assert!(!parse(line).err().unwrap().to_string().contains("hunter2"));
        }
    }
}
