//! PowerExchange parameter files.

use std::collections::HashSet;
use std::io::Read;
use std::num::NonZeroU64;
use std::path::Path;

use wakeline_condense::Image;
use wakeline_core::{Error, ErrorKind, Result};

use super::condense::{CondenseSpec, FileSwitch, Mode, Span};
use super::parameter_lines::statements;

const LARGEST_FILE: u64 = 1 << 20;

pub fn load(path: &Path) -> Result<CondenseSpec> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes));
    let outcome = match read {
        Err(error) => Err(format!("cannot read it: {error}; `params` is relative to the model")),
        Ok(length) if length as u64 > LARGEST_FILE => Err("it is too large to be one".into()),
        Ok(_) => parse(&String::from_utf8_lossy(&bytes)),
    };
    outcome.map_err(|problem| {
        Error::new(ErrorKind::Usage, format_args!("parameter file {}: {problem}", path.display()))
    })
}

fn parse(text: &str) -> Result<CondenseSpec, String> {
    let mut spec = CondenseSpec::default();
    let (mut by_records, mut amount, mut unknown) = (None, None, HashSet::new());
    for (line, name, value) in statements(text)? {
        let wrong = |expected: &str| format!("line {line}: {name} must be {expected}");
        let number = || value.parse::<u32>().map(u64::from).map_err(|_| wrong("a whole number"));
        let either = |no: &str, yes: &str| match value.to_uppercase() {
            word if word == no || word == yes => Ok(word == yes),
            _ => Err(wrong(&format!("{no} or {yes}"))),
        };
        match &*name {
            "COLL_END_LOG" => {
                spec.mode = Some(if either("0", "1")? { Mode::Batch } else { Mode::Continuous })
            }
            "NO_DATA_WAIT" => spec.no_data_wait = Some(Span::seconds(number()? * 60)),
            "NO_DATA_WAIT2" => spec.cycle_idle = Some(Span::seconds(number()?)),
            "FILE_SWITCH_CRIT" => by_records = Some(either("M", "R")?),
            "FILE_SWITCH_VAL" => amount = Some(NonZeroU64::new(number()?).ok_or_else(|| wrong("above 0"))?),
            "KEY_CHANGE_ALW" => spec.allow_key_change = Some(either("N", "Y")?),
            "CAPT_IMAGE" => {
                spec.image = Some(if either("AI", "BA")? { Image::BeforeAndAfter } else { Image::After })
            }
            "COND_CDCT_RET_P" => spec.retention = Some(Span::seconds(number()? * 86_400)),
            "EXT_CAPT_MASK" => spec.prefix = Some(prefix(&value)),
            "CONDENSENAME" => spec.service = Some(value),
            "DBID" => spec.remarks.instance = Some(value),
            "DB_TYPE" => spec.remarks.kind = Some(value.to_uppercase()),
            _ if !unknown.insert(name.clone()) => {}
            _ => spec.remarks.without_effect.push(name),
        }
    }
    spec.file_switch = match (by_records, amount) {
        (Some(true), None) => return Err("FILE_SWITCH_CRIT=R needs a FILE_SWITCH_VAL".into()),
        (Some(true), records) => Some(FileSwitch { every: None, records }),
        (_, minutes) => {
            minutes.map(|it| FileSwitch { every: Some(Span::seconds(it.get() * 60)), records: None })
        }
    };
    Ok(spec)
}

/// A mask is a data set name or a path. Its last part serves, since the job's `to` says where files go.
fn prefix(mask: &str) -> String {
    let name = mask.rsplit(['/', '\\']).find(|part| !part.is_empty()).unwrap_or_default();
    let plain = name.replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_");
    plain.trim_start_matches(['.', '_']).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINES: [&str; 17] = [
        "/* Condense parameters */",
        "dbid=Shop",
        "Db_Type = pgs   /* the source",
        "EXT_CAPT_MASK=\"/capture/cond$1\"",
        "CONDENSENAME=PWXCOND1",
        "",
        "COLL_END_LOG=1",
        "NO_DATA_WAIT=2",
        "NO_DATA_WAIT2=5",
        "/* FILE_SWITCH_CRIT=M",
        "file_switch_crit=r",
        "FILE_SWITCH_VAL=1000",
        "ENCRYPTPWD=(hunter2,",
        "   KEY_CHANGE_ALW=N)",
        "KEY_CHANGE_ALW=y",
        "CAPT_IMAGE=AI",
        "COND_CDCT_RET_P=60",
    ];

    #[test]
    fn a_file_reads_alike_however_it_was_kept() {
        let mut expected = CondenseSpec {
            mode: Some(Mode::Batch),
            no_data_wait: Some(Span::seconds(120)),
            cycle_idle: Some(Span::seconds(5)),
            file_switch: Some(FileSwitch { every: None, records: NonZeroU64::new(1000) }),
            allow_key_change: Some(true),
            image: Some(Image::After),
            retention: Some(Span::seconds(60 * 86_400)),
            prefix: Some("cond_1".into()),
            service: Some("PWXCOND1".into()),
            ..CondenseSpec::default()
        };
        (expected.remarks.instance, expected.remarks.kind) = (Some("Shop".into()), Some("PGS".into()));
        expected.remarks.without_effect.push("ENCRYPTPWD".into());
        for text in [
            LINES.join("\n"),
            format!("\u{feff}{}\r\n\u{1a}", LINES.join("\r\n")),
            LINES.map(|line| format!("{line:80}\r\n")).concat(),
            LINES.map(|line| format!("{line:72}00010000\n")).concat(),
            LINES.map(|line| format!("{line:80}")).concat(),
        ] {
            assert_eq!(parse(&text), Ok(expected.clone()), "{text}");
        }
    }

    #[test]
    fn a_switch_counts_minutes_unless_told_otherwise() {
        assert_eq!(parse("FILE_SWITCH_VAL=15").unwrap().file_switch().every, Some(Span::seconds(900)));
    }

    /// Each took minutes while a line was searched again for each of its parts.
    #[test]
    fn the_largest_files_are_read_in_one_pass() {
        let half = LARGEST_FILE as usize / 2;
        assert!(parse(&format!("A={}", "(\n".repeat(half))).is_err());
        assert!(parse(&format!("A=\"{}", "/*".repeat(half))).is_ok());
        assert!(parse(&String::from_iter((0..half / 4).map(|number| format!("{number}=\n")))).is_ok());
    }

    #[test]
    fn mistakes_name_their_line_and_no_value() {
        for (text, complaint) in [
            ("\nCOLL_END_LOG=2", "line 2: COLL_END_LOG must be 0 or 1"),
            ("NO_DATA_WAIT=-1", "a whole number"),
            ("FILE_SWITCH_VAL=0", "above 0"),
            ("FILE_SWITCH_CRIT=R", "needs a FILE_SWITCH_VAL"),
            ("PASSWORD hunter2", "line 1 is not NAME=value"),
            ("TRACE=(hunter2,\nKEY_CHANGE_ALW=Y", "never closed"),
            ("TRACE=(A=(hunter2)\nKEY_CHANGE_ALW=Y", "never closed"),
        ] {
            let problem = parse(text).unwrap_err();
            assert!(problem.contains(complaint) && !problem.contains("hunter2"), "{problem}");
        }
    }
}
