use super::*;

const SOURCE: &str = r#"{"connector":"mysql","ts_ms":5,"file":"binlog.000007","pos":900,"row":2}"#;

fn message(fields: &str, row: &str) -> String {
    let schema =
        format!(r#"{{"type":"struct","fields":[{{"field":"after","type":"struct","fields":[{fields}]}}]}}"#);
    format!(
        r#"{{"schema":{schema},"payload":{{"before":null,"after":{row},"source":{SOURCE},"op":"c","ts_ms":6}}}}"#
    )
}

fn read(decoder: &mut Decoder, value: &[u8]) -> Result<(Reading, String)> {
    let mut rows = Vec::new();
    let reading = decoder.read(&Fetched { value: Some(value), ..Fetched::default() }, &mut rows)?;
    let show = |form: &Arc<Form>| {
        wakeline_core::contract::show_key(form.codec, &form.layout(), wakeline_core::Row(&rows))
    };
    Ok((reading, decoder.form().filter(|_| !rows.is_empty()).map(show).unwrap_or_default()))
}

fn typed(base: &str, name: &str) -> String {
    format!(r#"{{"field":"v","type":"{base}","name":"io.debezium.{name}","parameters":{{"length":"16"}}}}"#)
}

#[test]
fn mysqls_types_and_positions_are_read() {
    for (base, name, json, shown) in [
        ("int64", "time.MicroTime", "-3020399000000", "v=-838:59:59"),
        ("bytes", "data.Bits", r#""AQE=""#, "v=257"),
        ("int32", "time.Year", "2024", "v=2024"),
        ("string", "data.EnumSet", r#""a,b""#, "v='a,b'"),
        ("struct", "data.geometry.Point", r#"{"wkb":"AQ==","srid":4}"#, "v=x'0400000001'"),
        ("string", "time.ZonedTimestamp", r#""-0043-03-15T10:00:00Z""#, "v=0044-03-15 10:00:00+00:00 BC"),
    ] {
        let value = message(&typed(base, name), &format!(r#"{{"v":{json}}}"#));
        let (reading, row) = read(&mut Decoder::new(Expectation::default()), value.as_bytes()).unwrap();
        assert_eq!((&*row, reading.stamp.offset.0, reading.stamp.number), (shown, 7 << 64 | 900, 0));
    }
}

#[test]
fn a_schema_block_is_parsed_once_however_it_is_spaced() {
    let (mut decoder, field) = (Decoder::new(Expectation::default()), typed("int64", "time.NanoTime"));
    let mut forms = Vec::new();
    for value in [
        message(&field, r#"{"v":1000}"#),
        message(&field, r#"{"v":2000}"#),
        message(&field, r#"{"v":0}"#) + "\r\n",
    ] {
        read(&mut decoder, value.as_bytes()).unwrap();
        forms.push(Arc::as_ptr(decoder.form().unwrap()));
    }
    assert_eq!(forms, [forms[0]; 3]);
    assert!(read(&mut decoder, message(&field, r#"{"v":1}"#).as_bytes()).is_err(), "a nanosecond was cut");
}

#[test]
fn damaged_messages_never_panic() {
    let field = r#"{"field":"v","type":"array","items":{"type":"struct","name":"io.debezium.data.VariableScaleDecimal"}}"#;
    let whole = message(field, r#"{"v":[{"scale":12,"value":"AQE="},null]}"#).into_bytes();
    let (mut random, mut decoder, mut refused) =
        (fastrand::Rng::with_seed(3), Decoder::new(Expectation::default()), 0);
    for _ in 0..3000 {
        let mut value = whole.clone();
        value[random.usize(..whole.len())] = *random.choice(b"{}[]\",:-9e\\\xff").unwrap();
        refused += usize::from(read(&mut decoder, &value).is_err());
    }
    assert!(refused > 1500, "{refused}");
    assert!(read(&mut decoder, &b"[".repeat(1 << 20)).is_err());
}
