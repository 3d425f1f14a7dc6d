mod arrivals;
mod changes;
mod copybooks;
mod fields;
mod files;
mod fuzz;
mod ims;
mod rig;

use std::fs;
use std::path::{Path, PathBuf};

use wakeline_core::{Result, Stop};

use crate::fuzzing::checked_values as show;
use crate::{Encoding, Machine, Preview, Spec};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

fn names(list: &str) -> Vec<String> {
    list.split_whitespace().map(String::from).collect()
}

fn bytes(digits: &str) -> Vec<u8> {
    hex::decode(digits.replace(' ', "")).unwrap()
}

fn encoding(codepage: &str, machine: Option<Machine>) -> Encoding {
    Encoding { codepage: codepage.parse().unwrap(), machine, ..Encoding::default() }
}

/// In code page 037.
fn ebcdic(text: &str) -> Vec<u8> {
    let (page, mut table) = (crate::CodePage::default(), [0; 256]);
    (0..=255).for_each(|byte| table[usize::from(page.ascii(byte))] = byte);
    text.bytes().map(|ascii| table[usize::from(ascii)]).collect()
}

fn framed(data: &[u8], part: u8) -> Vec<u8> {
    [&(data.len() as u16 + 4).to_be_bytes()[..], &[part, 0], data].concat()
}

fn rows(spec: &Spec) -> Result<Vec<String>> {
    let (preview, mut rows) = (Preview::new(spec)?, Vec::new());
    preview.rows(&Stop::default(), |row| {
        rows.push(show(preview.columns(), row));
        Ok(true)
    })?;
    Ok(rows)
}

fn with_files<T>(copybook: &str, data: &[u8], spec: &Spec, work: impl FnOnce(&Spec) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    let spec =
        Spec { file: folder.path().join("t.dat"), copybook: folder.path().join("t.cpy"), ..spec.clone() };
    fs::write(&spec.copybook, copybook).unwrap();
    fs::write(&spec.file, data).unwrap();
    work(&spec)
}

/// The rows, or the error.
fn read(copybook: &str, data: &[u8], spec: &Spec) -> String {
    with_files(copybook, data, spec, |spec| {
        rows(spec).map_or_else(|error| error.to_string(), |rows| rows.join("\n"))
    })
}

#[track_caller]
fn assert_has(text: impl ToString, words: &[&str]) {
    let text = text.to_string();
    words.iter().for_each(|word| assert!(text.contains(word), "no {word:?} in: {text}"));
}
