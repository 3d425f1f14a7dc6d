//! A model's text as it may be shown: as it was written, but without passwords.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use percent_encoding::percent_decode_str;
use toml::de::{DeTable, DeValue};
use wakeline_engine::model::Model;

use crate::connect::for_model;

/// A variable that no model has.
const MARK: &str = "\0";
const MARKED: &str = "${\0}";
const LEFT_OUT: &str = "# (a comment that may hold a password was left out)";
const TELLING_WORDS: [&str; 4] = ["passw", "pwd", "secret", "token"];
const SHORTEST_SECRET_WORD: usize = 3;

/// `model` is `text`, loaded. Also gives the variables that stand for the passwords that were spelled out.
pub fn without_secrets(text: &str, model: &Model) -> (String, Vec<String>) {
    let document = DeValue::Table(DeTable::parse(text).expect("the model was loaded from it").into_inner());
    let (mut edits, mut variables) = (Vec::new(), Vec::new());
    for (name, server) in &model.servers {
        let url =
            document.get("server").and_then(|all| all.get_ref().get(name.as_str())?.get_ref().get("url"));
        let Some((span, url)) = url.and_then(|url| Some((url.span(), url.get_ref().as_str()?))) else {
            continue;
        };
        let mut new_variable = |what: &str| {
            let is_free = |it: &String| !variables.contains(it) && !text.contains(&format!("${{{it}}}"));
            let name = name.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
            let name = if name.starts_with(|c: char| c.is_ascii_digit()) { format!("_{name}") } else { name };
            let numbered = (2..).map(|number| format!("{name}_{what}_{number}"));
            let variable =
                [format!("{name}_{what}")].into_iter().chain(numbered).find(is_free).unwrap_or_default();
            variables.push(variable.clone());
            variable
        };
        let mut shown = hidden(url, || new_variable("PASSWORD"));
        // Variables may stand for the very parts by which a password is found.
        if !words(&without_variables(shown.as_deref().unwrap_or(url))).is_disjoint(&secret_words(&server.url))
        {
            shown = Some(format!("${{{}}}", new_variable("URL")));
        }
        edits.extend(shown.map(|url| (span, toml::Value::from(url).to_string())));
    }
    let secrets = Vec::from_iter(model.servers.values().map(|server| secret_words(&server.url)));
    let telling =
        comments(text, &document).into_iter().filter(|span| may_tell(&text[span.clone()], &secrets));
    edits.extend(telling.map(|span| (span, LEFT_OUT.into())));
    edits.sort_by_key(|(span, _)| span.start);
    let mut shown = text.to_owned();
    edits.into_iter().rev().for_each(|(span, new)| shown.replace_range(span, &new));
    (shown, variables)
}

fn marked(url: &str) -> String {
    for_model(url, Path::new(""), MARK)
}

/// `None` if the URL has no secret. It is put together from what is left without them, and whole variables.
fn hidden(url: &str, mut new_variable: impl FnMut() -> String) -> Option<String> {
    let marked = marked(url);
    let secrets = Some(marked.matches(MARKED).count()).filter(|&count| count > 0)?;
    let whole_variable = |(at, _): (usize, &str)| {
        let (name, after) = url[at + 2..].split_once('}')?;
        let is_whole =
            url[..at].ends_with([':', '=', '{']) && after.chars().next().is_none_or(|c| "@&;} ".contains(c));
        (is_whole && !marked.contains(&format!("${{{name}}}"))).then(|| name.to_owned())
    };
    let mut variables: Vec<String> = url.match_indices("${").filter_map(whole_variable).collect();
    if variables.len() != secrets {
        variables = (0..secrets).map(|_| new_variable()).collect();
    }
    Some(variables.iter().fold(marked.clone(), |url, variable| url.replacen(MARK, variable, 1)))
}

fn without_variables(url: &str) -> String {
    let mut parts = url.split("${");
    let first = parts.next().into_iter();
    Vec::from_iter(first.chain(parts.map(|part| part.split_once('}').map_or(part, |(_, after)| after))))
        .join(" ")
}

fn words(text: &str) -> BTreeSet<String> {
    let text = percent_decode_str(text).decode_utf8_lossy().to_lowercase();
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(String::from).collect()
}

/// Those that only its secrets have.
fn secret_words(url: &str) -> BTreeSet<String> {
    &words(url) - &words(&marked(url))
}

/// As a URL that was commented out may.
fn may_tell(comment: &str, secrets: &[BTreeSet<String>]) -> bool {
    let (own_words, comment) =
        (words(comment), percent_decode_str(comment).decode_utf8_lossy().to_lowercase());
    let has_login = comment
        .split_once("://")
        .is_some_and(|(_, rest)| rest.rsplit_once('@').is_some_and(|it| it.0.contains(':')));
    let long_words =
        secrets.iter().flatten().map(String::as_str).filter(|word| word.len() >= SHORTEST_SECRET_WORD);
    has_login
        || TELLING_WORDS.into_iter().chain(long_words).any(|word| comment.contains(word))
        || secrets.iter().any(|secret| !secret.is_empty() && secret.is_subset(&own_words))
}

/// Each `#` outside the strings starts one.
fn comments(text: &str, document: &DeValue<'_>) -> Vec<Range<usize>> {
    let (mut strings, mut comments) = (Vec::new(), Vec::<Range<usize>>::new());
    find_strings(document, &mut strings);
    strings.sort_by_key(|span| span.start);
    for (at, _) in text.match_indices('#') {
        let before = strings[..strings.partition_point(|span| span.start <= at)].last();
        if !before.into_iter().chain(comments.last()).any(|span| span.contains(&at)) {
            comments.push(at..text[at..].find(['\r', '\n']).map_or(text.len(), |length| at + length));
        }
    }
    comments
}

fn find_strings(value: &DeValue<'_>, spans: &mut Vec<Range<usize>>) {
    let parts: Vec<_> = match value {
        DeValue::Array(items) => items.iter().collect(),
        DeValue::Table(table) => {
            spans.extend(table.keys().map(|key| key.span()));
            table.values().collect()
        }
        _ => return,
    };
    for part in parts {
        spans.extend(part.get_ref().is_str().then(|| part.span()));
        find_strings(part.get_ref(), spans);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> (String, Vec<String>) {
        let variable = |name: &str| Some(if name == "BASE" { "odbc:DSN=x" } else { "from-env" }.into());
        without_secrets(text, &Model::parse(text, Path::new("m"), &variable).unwrap())
    }

    #[test]
    fn variables_stay_and_spelled_passwords_go() {
        for (written, expected) in [
            ("postgres://app:${P}@${HOST}/shop", "postgres://app:${P}@${HOST}/shop"),
            ("postgres://app@db/shop?password=${P}&port=5", "postgres://app@db/shop?password=${P}&port=5"),
            ("odbc:DSN=x;PWD={${P}}", "odbc:DSN=x;PWD={${P}}"),
            ("odbc:DSN=x; PWD=${P};", "odbc:DSN=x;PWD=${P}"),
            ("odbc:UID={${U}};PWD=hunter2", "${A_B_URL}"),
            ("${URL}", "${URL}"),
            ("${BASE};PWD=${P}", "${BASE};PWD=${P}"),
            ("${BASE};PWD={hunter2}", "${A_B_URL}"),
            ("sqlite://a.db", "sqlite://a.db"),
            ("postgres://app:hunter2@db/shop", "postgres://app:${A_B_PASSWORD}@db/shop"),
            ("mysql://app:hunter2${P}@db/shop", "mysql://app:${A_B_PASSWORD}@db/shop"),
            (
                "postgres://a:x@db/s?password=${P}",
                "postgres://a:${A_B_PASSWORD}@db/s?password=${A_B_PASSWORD_2}",
            ),
        ] {
            let model = |url| format!("\u{feff}[server.a-b]\r\nurl = \"{url}\" # the shop\r\n");
            let (text, variables) = shown(&model(written));
            assert_eq!(text, model(expected));
            assert_eq!(variables.len(), expected.matches("A_B_").count());
        }
    }

    #[test]
    fn only_comments_that_may_tell_go() {
        let text = "# Kept.\n[server.'a#token']\n# url = 'mysql://app:old@db/x'\nurl = 'mysql://app:hunter2@db/x' # Hunter2, as ever\ninstance = '#secret'\n# PWD is x";
        let url = "url = \"mysql://app:${A_TOKEN_PASSWORD}@db/x\"";
        let expected = format!(
            "# Kept.\n[server.'a#token']\n{LEFT_OUT}\n{url} {LEFT_OUT}\ninstance = '#secret'\n{LEFT_OUT}"
        );
        assert_eq!(shown(text).0, expected);
        for (password, comment) in [("p%40ss!", "p@ss!"), ("hunter2", "x%68unter2"), ("a1-B2", "it is a1-B2")]
        {
            let text = format!("[server.a]\nurl = 'kafka://app:{password}@b:1,c:2' # {comment}\n# Pay less.");
            assert!(shown(&text).0.ends_with(&format!("${{A_PASSWORD}}@b:1,c:2\" {LEFT_OUT}\n# Pay less.")));
        }
    }
}
