//! Binary JSON and its edits, which must print as JSON. The input is a byte of length, that many
//! bytes of edits, and the document.

use crate::source::row::print_edited;

pub(super) const EDITS: [&[u8]; 3] = [
    b"\x00\x04$[0]\x03\x0c\x01s",
    b"\x01\x09$.\"b\"[11]\x02\x04\x01\x02\x0b$.a[last-1]",
    b"\x01\x03$.c\x03\x05\x01\0",
];

/// A small array or, with `keys` of one letter each, an object. No value stands in place.
fn container(keys: &[u8], values: &[&[u8]]) -> Vec<u8> {
    let word = |number: usize| (number as u16).to_le_bytes();
    let (mut entries, mut data, start) = (Vec::new(), keys.to_vec(), 4 + 4 * keys.len() + 3 * values.len());
    (0..keys.len()).for_each(|at| entries.extend([word(start + at), word(1)].as_flattened()));
    for value in values {
        entries.push(value[0]);
        entries.extend(word(start + data.len()));
        data.extend(&value[1..]);
    }
    let kind = if keys.is_empty() { 2 } else { 0 };
    [&[kind][..], &word(values.len()), &word(start + data.len()), &entries, &data].concat()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let array = container(
        b"",
        &[
            b"\x0b\0\0\0\0\0\0\xf8\x3f",
            b"\x09\xff\xff\xff\xff\xff\xff\xff\xff",
            b"\x0c\x03a\n\"",
            b"\x0f\xf6\x04\x04\x02\x81\x02",
            b"\x0f\x0c\x08\0\0\0\0\0\x42\xb2\x19",
            b"\x0f\xfc\x02ab",
        ],
    );
    let object = container(b"ab", &[&array, &container(b"", &[])]);
    let seed = |edits: &[u8], document: &[u8]| [&[edits.len() as u8], edits, document].concat();
    vec![seed(b"", &object), seed(EDITS[0], &array), seed(EDITS[1], &object), seed(EDITS[2], &object)]
}

pub fn run(input: &[u8]) -> bool {
    let parts = input.split_first().and_then(|(&length, rest)| rest.split_at_checked(length.into()));
    let mut text = Vec::new();
    let is_read = parts.is_some_and(|(edits, document)| print_edited(document, edits, &mut text).is_ok());
    if is_read {
        let parsed = serde_json::from_slice::<serde::de::IgnoredAny>(&text);
        assert!(parsed.is_ok(), "{parsed:?} in {}", text.escape_ascii());
    }
    is_read
}

#[test]
fn values_that_share_their_bytes_or_are_no_numbers_are_refused() {
    // Both members of each array are the next one, which would make 2^60 values.
    let shared = [&[0, 2][..], &b"\x02\0\0\0\x02\x0a\0\x02\x0a\0".repeat(60), &[0; 4]].concat();
    assert!(!run(&shared));
    assert!(!run(&[&[0, 11], &f64::NAN.to_le_bytes()[..]].concat()));
}
