//! The fuzz target for expressions, which are parsed, bound, and evaluated on rows of extreme values.

use wakeline_core::{Column, Misfit, Type, Value};

use crate::function::NAMED;
use crate::{Expression, Facts, Inputs, as_declared, fragment};

/// Each with its values in three rows. A fourth is all NULL.
const COLUMNS: [(&str, Type, [&str; 3]); 15] = [
    ("b", Type::Bool, ["true", "false", "true"]),
    ("s", Type::Int { bits: 16 }, ["3", "-32768", "0"]),
    ("i", Type::Int { bits: 64 }, ["2", "-9223372036854775808", "9223372036854775807"]),
    ("r", Type::Float32, ["1.5", "-Infinity", "0.1"]),
    ("f", Type::Float64, ["-2.5", "NaN", "100000000000000000000000"]),
    ("m", Type::Decimal(Some((5, 2))), ["12.50", "-999.99", "NaN"]),
    ("n", Type::Decimal(None), ["0.001", "-Infinity", "99999999999999999999999999999999999999.5"]),
    ("t", Type::TEXT, ["aßç, d", "", "-1e3"]),
    ("c", Type::Text { length: Some(4), padded: true }, ["é   ", "    ", "1234"]),
    ("x", Type::Bytes, ["ab", "", "\0"]),
    ("d", Type::Date, ["2024-02-29", "-infinity", "5874897-12-31"]),
    ("h", Type::Time { digits: 6 }, ["12:30:00.5", "24:00", "00:00"]),
    ("u", Type::Duration { digits: 6 }, ["1:00", "-838:59:59", "2562047788:00:54.775807"]),
    ("z", Type::Instant { digits: 6 }, ["2024-01-31 23:59:59.999999", "infinity", "4714-11-24 BC"]),
    ("o", Type::Other, ["one", "1", "2024-01-01"]),
];

pub fn seeds() -> Vec<Vec<u8>> {
    let expressions = [
        "b AND NOT i IN (1, s) OR t NOT ILIKE 'a%!_' ESCAPE '!' OR m BETWEEN 1 AND 2e3",
        "CASE s WHEN 1 THEN m * m / 3 ELSE -m % 7 + 0.5 END",
        "CASE WHEN f IS NULL THEN r WHEN b IS NOT TRUE THEN round(f, s) END",
        "CAST(n AS numeric(10, 2)) - t::int + u::time(3)::text::real",
        "date_trunc('week', z + INTERVAL '1 month -2 hours') IS DISTINCT FROM d - 1",
        "extract(epoch FROM u) + date_part('doy', d) + (d - DATE '2000-01-01')",
        "trim(LEADING 'a' FROM t) || substring(c FROM s FOR i) || position('d' IN o) || h",
        "concat_ws(',', lpad(t, s, c), split_part(t, ',', -1), replace(t, 'a', t), left(t, i))",
        "coalesce(nullif(x, X'6162'), 'b') = x AND greatest(z, commit_time()) > d::timestamp(0)",
    ];
    let calls = NAMED.iter().filter(|named| named.2.contains(&1)).map(|named| format!("{}(NULL)", named.0));
    expressions.map(Vec::from).into_iter().chain(calls.map(String::into_bytes)).collect()
}

struct Sample(usize);

impl<'a> Inputs<'a> for Sample {
    type Error = Misfit;

    fn column(&self, at: usize) -> Result<Option<Value<'a>>, Misfit> {
        let (_, kind, texts) = &COLUMNS[at];
        let value = |text: &&'static str| Value::Text((*text).into()).fit(kind).expect("the sample fits");
        texts.get(self.0).map(|text| as_declared(value(text), kind)).transpose()
    }

    fn facts(&self) -> Facts<'a> {
        Facts::default()
    }
}

pub fn run(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    fragment::is_type(text);
    fragment::rename(text, |name| (name == "t").then_some("a\"b"));
    let Ok(expression) = text.parse::<Expression>() else { return false };
    let columns = COLUMNS.map(|(name, kind, _)| Column { name: name.into(), ..Column::of_type("", kind) });
    let position = |name| Some((name, columns.iter().position(|column| column.name == name)?));
    let Some(positions) = expression.columns().into_iter().map(position).collect() else { return false };
    let Ok(program) = expression.bind(&columns, &positions) else { return false };
    for row in 0..4 {
        if let Ok(Some(value)) = program.evaluate(&Sample(row)) {
            let fitted = value.fit(&program.result);
            assert!(fitted.is_ok(), "in row {row}, {fitted:?} for {:?}", program.result);
        }
    }
    true
}

#[test]
fn the_seeds_are_read() {
    seeds().iter().for_each(|seed| assert!(run(seed), "{}", seed.escape_ascii()));
}
