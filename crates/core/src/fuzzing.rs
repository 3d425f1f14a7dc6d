//! The fuzz target for text that stands for a value: dates, times, numbers, JSON, arrays and maps.

use crate::calendar::{Time, Timestamp};
use crate::{Type, Value, decimal, json, shape};

const TYPES: [Type; 13] = [
    Type::Bool,
    Type::Int { bits: 16 },
    Type::Int { bits: 64 },
    Type::Float32,
    Type::Float64,
    Type::Decimal(None),
    Type::Decimal(Some((10, 2))),
    Type::Text { length: Some(5), padded: false },
    Type::Date,
    Type::Time { digits: 3 },
    Type::Duration { digits: 6 },
    Type::Timestamp { digits: 6 },
    Type::Instant { digits: 0 },
];

pub fn seeds() -> Vec<Vec<u8>> {
    let texts = [
        "-12345.670",
        "-Infinity",
        "0044-03-15 12:00:00.000001 BC",
        "294276-12-31T23:59:59.99+05:30",
        "-838:59:59.5",
        "12:00:00-02",
        "-1 years 2 mons +3 days -100:00:00.5",
        r#"{a,NULL,"x,\"é\\"}"#,
        r#""a"=>"b", "c"=>NULL"#,
        "(1.5,-2e3)",
        r#"{"b": [1.50, 1e2, null, 18446744073709551617], "a": "\u00e9"}"#,
    ];
    texts.map(Vec::from).into()
}

pub fn run(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    let mut is_read = false;
    for kind in &TYPES {
        let Ok(value) = Value::Text(text.into()).fit(kind) else { continue };
        is_read = true;
        let printed = value.to_string();
        // Floats print with an exponent, which no text is read with.
        if let Ok(again) = Value::Text((&printed).into()).fit(kind) {
            assert_eq!(again.to_string(), printed);
        }
        TYPES.iter().for_each(|other| drop(value.clone().fit(other)));
    }
    if let Some(time) = Time::parse_duration(text) {
        assert_eq!(Time::parse_duration(&time.to_string()), Some(time));
    }
    if let Some(at) = Timestamp::parse(text) {
        assert!(at.time.is_within_day());
    }
    if decimal::is_valid(text) {
        assert!(decimal::is_valid(decimal::trimmed(text)));
    }
    json::write_normal(text, &mut Vec::new());
    json::rounded_number(text);
    let others = [
        serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok(),
        shape::Interval::parse(text).is_some(),
        shape::zoned_time(text).is_some(),
        shape::point(text).is_some(),
        shape::elements(text, |_| Some(())).is_some(),
        shape::entries(text, |_, _| {}).is_some(),
    ];
    is_read || others.contains(&true)
}

#[test]
fn the_seeds_are_read() {
    assert!(seeds().iter().all(|seed| run(seed)));
}
