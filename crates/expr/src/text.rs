//! Functions of text. Positions count characters, from 1.

use std::borrow::Cow;
use std::ops::Range;

use wakeline_core::{Misfit, Value};

use crate::function::TextFunction;

/// The longest text that an expression may build.
const LONGEST: usize = if cfg!(fuzzing) { 16 << 10 } else { 256 << 20 };

pub fn check_length(bytes: usize) -> Result<(), Misfit> {
    if bytes > LONGEST {
        Err(Misfit(format!("the result is longer than {} MiB", LONGEST >> 20)))
    } else {
        Ok(())
    }
}

/// Where the character after the first `count` starts.
pub fn offset(text: &str, count: i64) -> usize {
    text.char_indices().nth(count.max(0) as usize).map_or(text.len(), |(at, _)| at)
}

/// A part of `text`, which stays borrowed if it was.
pub fn part(text: Cow<'_, str>, range: Range<usize>) -> Cow<'_, str> {
    match text {
        Cow::Borrowed(text) => text[range].into(),
        Cow::Owned(mut text) => {
            text.truncate(range.end);
            text.drain(..range.start);
            text.into()
        }
    }
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// Letter by letter: one without a single counterpart, such as ß, stays.
fn recase(letter: char, upper: bool) -> char {
    let single = |count: usize, first: Option<char>| first.filter(|_| count == 1).unwrap_or(letter);
    match (letter.is_ascii(), upper) {
        (true, true) => letter.to_ascii_uppercase(),
        (true, false) => letter.to_ascii_lowercase(),
        (false, true) => single(letter.to_uppercase().len(), letter.to_uppercase().next()),
        (false, false) => letter.to_lowercase().next().unwrap_or(letter),
    }
}

/// `more` holds the arguments after the first.
pub fn apply<'a>(
    function: TextFunction,
    text: Cow<'a, str>,
    more: [Option<Value<'_>>; 2],
) -> Result<Value<'a>, Misfit> {
    let word = |at: usize, default| if let Some(Value::Text(word)) = &more[at] { &**word } else { default };
    let number = |at: usize| if let Some(Value::Int(number)) = more[at] { Some(number) } else { None };
    let count = number(0).unwrap_or(0);
    let built = |text: String| Value::Text(text.into());
    let range = match function {
        TextFunction::Like { any_case } => {
            return like(&text, word(0, ""), word(1, "\\"), any_case).map(Value::Bool);
        }
        TextFunction::StartsWith => return Ok(Value::Bool(text.starts_with(word(0, "")))),
        TextFunction::Length => return Ok(Value::Int(length(&text))),
        TextFunction::OctetLength => return Ok(Value::Int(text.len() as i64)),
        TextFunction::Position => {
            return Ok(Value::Int(text.find(word(0, "")).map_or(0, |at| length(&text[..at]) + 1)));
        }
        TextFunction::Lower | TextFunction::Upper => {
            return Ok(built(text.chars().map(|it| recase(it, function == TextFunction::Upper)).collect()));
        }
        TextFunction::Reverse => return Ok(built(text.chars().rev().collect())),
        TextFunction::Replace => return replace(text, word(0, ""), word(1, "")).map(Value::Text),
        TextFunction::Pad { start } => return pad(&text, count, word(1, " "), start).map(built),
        TextFunction::Substring => match number(1) {
            Some(..0) => return Err(Misfit("a substring cannot have a negative length".into())),
            most => {
                let end = count.saturating_add(most.unwrap_or(0)).saturating_sub(1);
                offset(&text, count.saturating_sub(1))..most.map_or(text.len(), |_| offset(&text, end))
            }
        },
        TextFunction::Left => 0..offset(&text, if count < 0 { length(&text) + count } else { count }),
        TextFunction::Right => {
            offset(&text, if count < 0 { count.saturating_neg() } else { length(&text) - count })..text.len()
        }
        TextFunction::Trim { start, end } => {
            let kept = text.trim_end_matches(|letter| end && word(0, " ").contains(letter));
            kept.len() - kept.trim_start_matches(|letter| start && word(0, " ").contains(letter)).len()
                ..kept.len()
        }
        TextFunction::SplitPart => field(&text, word(0, ""), number(1).unwrap_or(0))?,
    };
    Ok(Value::Text(part(text, range)))
}

fn replace<'a>(text: Cow<'a, str>, from: &str, to: &str) -> Result<Cow<'a, str>, Misfit> {
    let count = if from.is_empty() { 0 } else { text.matches(from).count() };
    if count == 0 {
        return Ok(text);
    }
    check_length(text.len() - count * from.len() + count * to.len())?;
    Ok(text.replace(from, to).into())
}

fn pad(text: &str, width: i64, filling: &str, at_start: bool) -> Result<String, Misfit> {
    let text = &text[..offset(text, width)];
    let missing = (width.max(0) - length(text)) as usize;
    check_length(missing.saturating_mul(filling.len()) / length(filling).max(1) as usize)?;
    let filling = filling.chars().cycle().take(missing);
    Ok(if at_start { filling.chain(text.chars()).collect() } else { text.chars().chain(filling).collect() })
}

/// A negative `number` counts from the end.
fn field(text: &str, separator: &str, number: i64) -> Result<Range<usize>, Misfit> {
    let cuts = || text.match_indices(separator).map(|(at, _)| at).take_while(|_| !separator.is_empty());
    let index = match number {
        0 => return Err(Misfit("split_part counts fields from 1".into())),
        1.. => number - 1,
        _ => cuts().count() as i64 + 1 + number,
    };
    let starts = [0].into_iter().chain(cuts().map(|at| at + separator.len()));
    let found =
        usize::try_from(index).ok().and_then(|index| starts.zip(cuts().chain([text.len()])).nth(index));
    Ok(found.map_or(0..0, |(start, end)| start..end))
}

/// On a mismatch only the last `%` takes one more character, so no pattern takes exponential time.
fn like(text: &str, pattern: &str, escape: &str, any_case: bool) -> Result<bool, Misfit> {
    let mut escapes = escape.chars();
    let escape = escapes.next();
    if escapes.next().is_some() {
        return Err(Misfit("the escape of LIKE must be one character".into()));
    } else if pattern.chars().rev().take_while(|&letter| Some(letter) == escape).count() % 2 == 1 {
        return Err(Misfit("a LIKE pattern must not end with its escape character".into()));
    }
    let fold =
        |letter: Option<char>| letter.map(|letter| if any_case { recase(letter, false) } else { letter });
    let (mut text, mut pattern, mut retry) = (text.chars(), pattern.chars(), None);
    loop {
        let matches = match pattern.next() {
            None if text.as_str().is_empty() => return Ok(true),
            None => false,
            letter if letter == escape => fold(pattern.next()) == fold(text.next()),
            Some('%') if pattern.as_str().is_empty() => return Ok(true),
            Some('%') => {
                retry = Some((text.clone(), pattern.clone()));
                true
            }
            Some('_') => text.next().is_some(),
            letter => fold(letter) == fold(text.next()),
        };
        if !matches {
            let Some((rest, after)) = &mut retry else { return Ok(false) };
            if rest.next().is_none() {
                return Ok(false);
            }
            (text, pattern) = (rest.clone(), after.clone());
        }
    }
}
