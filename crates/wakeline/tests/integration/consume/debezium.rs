//! Debezium's own topics, with events written here after its manual.

use super::*;

const TOPIC: &str = "p.public.items";
const GONE: &str = "__debezium_unavailable_value";

/// A PostgreSQL connector with one table.
struct Connector {
    kafka: Kafka,
    /// Those of the schema block, if there is one.
    fields: Option<Json>,
    has_key: bool,
    partitions: u32,
    /// In milliseconds. It goes on through repeats.
    clock: std::cell::Cell<i64>,
}

fn field(name: &str, base: &str, logical: &str) -> Json {
    let mut field = json!({"field": name, "type": base, "optional": name != "id"});
    if !logical.is_empty() {
        field["name"] = logical.into();
    }
    field
}

fn plain_fields() -> Json {
    json!([field("id", "int32", ""), field("name", "string", "")])
}

impl Connector {
    fn new(partitions: i32, fields: Option<Json>) -> Self {
        let kafka = Kafka::start();
        kafka.create_topic(TOPIC, partitions);
        Self { kafka, fields, has_key: true, partitions: partitions as u32, clock: 1_700_000_000_000.into() }
    }

    fn wrap(&self, fields: Json, payload: Json) -> Vec<u8> {
        match self.fields {
            Some(_) => {
                format!(r#"{{"schema":{},"payload":{payload}}}"#, json!({"type": "struct", "fields": fields}))
                    .into()
            }
            None => payload.to_string().into(),
        }
    }

    /// `lsn` is also the time of the commit.
    fn event(&self, partition: i32, lsn: i64, op: &str, row: Json) -> KafkaMessage {
        let (op, snapshot) = op.split_once(' ').unwrap_or((op, "false"));
        let source = json!({"connector": "postgresql", "ts_ms": lsn, "snapshot": snapshot, "lsn": lsn, "sequence": format!(r#"["{lsn}","{lsn}"]"#)});
        let (before, after) = if op == "d" { (&row, &Json::Null) } else { (&Json::Null, &row) };
        let payload = json!({"before": before, "after": after, "source": source, "op": op, "ts_ms": self.clock.replace(self.clock.get() + 1)});
        let mut key = self.wrap(json!([field("id", "int32", "")]), json!({"id": row["id"]}));
        while wakeline_debezium::topic::partition(&key, self.partitions) != partition as u32 {
            key.push(b' ');
        }
        let value = self.wrap(json!([{"field": "after", "type": "struct", "fields": self.fields}]), payload);
        KafkaMessage {
            partition,
            key: Some(key).filter(|_| self.has_key && op != "t"),
            value: Some(value),
            headers: Vec::new(),
        }
    }

    /// Each is a partition, an LSN, an operation, and the row's id and name. A delete gets its tombstone.
    fn events(&self, events: &[(i32, i64, &str, i32, &str)]) -> Vec<KafkaMessage> {
        let with_tombstone = |&(partition, lsn, op, id, name): &(i32, i64, &str, i32, &str)| {
            let event = self.event(
                partition,
                lsn,
                op,
                if op == "t" { Json::Null } else { json!({"id": id, "name": name}) },
            );
            let tombstone =
                (op == "d" && self.has_key).then(|| KafkaMessage { value: None, ..event.clone() });
            [Some(event), tombstone].into_iter().flatten()
        };
        events.iter().flat_map(with_tombstone).collect()
    }

    /// Applies the messages with all before them, and gives the rows.
    #[track_caller]
    fn apply(&self, messages: &[KafkaMessage], target: &Database) -> Vec<String> {
        self.kafka.write(TOPIC, messages);
        Consumer::new(&self.kafka, target, ALL).once().succeeds();
        lines(target, "SELECT id || ' ' || name FROM items ORDER BY 1")
    }
}

#[test]
fn snapshots_placeholders_tombstones_and_repeats() {
    for (fields, target) in [(Some(plain_fields()), Engine::MARIADB.database()), (None, sqlite().with(ITEMS))]
    {
        let it = Connector::new(2, fields);
        let stream =
            [(0, 20, "u", 1, GONE), (1, 21, "d", 2, ""), (1, 22, "c", 2, "back"), (0, 23, "c", 3, "three")];
        let first =
            it.events(&[&[(0, 30, "r first", 1, "one"), (1, 30, "r last", 2, "two")], &stream[..]].concat());
        assert_eq!(it.apply(&first, &target), ["1 one", "2 back", "3 three"]);
        assert_eq!(it.apply(&it.events(&stream[..2]), &target), ["1 one", "2 back", "3 three"]);
        // Compaction has left only the tombstone.
        assert_eq!(it.apply(&it.events(&[(0, 24, "d", 3, "")])[1..], &target), ["1 one", "2 back"]);

        let mut moved = it.events(&[(0, 25, "d", 1, ""), (1, 25, "c", 4, GONE), (1, 26, "u", 4, GONE)]);
        moved[0].headers = vec![("__debezium.newkey".into(), br#"{"id":4}"#.into())];
        moved[2].headers = vec![("__debezium.oldkey".into(), br#"{"id":1}"#.into())];
        it.kafka.write(TOPIC, &moved[2..]);
        let consumer = Consumer::new(&it.kafka, &target, ALL);
        let mut early = consumer.0.spawn(&["run"]);
        consumer.0.wait_for_status(&mut early, "the new key to wait", |status| {
            status.to_string().contains("1 waiting")
        });
        it.kafka.write(TOPIC, &moved);
        early.wait_until("the row to move", || {
            lines(&target, "SELECT id || name FROM items ORDER BY 1") == ["2back", "4one"]
        });
        early.stop();
    }
}

/// All within one second, which is all that a binlog's times may tell.
#[test]
fn compressed_transactions_and_failovers_lose_nothing() {
    let (it, target) = (Connector { has_key: false, ..Connector::new(1, None) }, sqlite());
    target.sql("CREATE TABLE items (id integer, name text)");
    let event = |(file, pos, row, gtid, id): (u32, u32, u32, &str, u32)| {
        let mut message = it.event(0, 1, "c", json!({"id": id, "name": "x"}));
        let (mut value, file) = (message.value_json(), format!("binlog.{file:06}"));
        value["source"] =
            json!({"connector": "mysql", "ts_ms": 1000, "file": file, "pos": pos, "row": row, "gtid": gtid});
        message.value = Some(value.to_string().into());
        message
    };
    let compressed = [(9, 40, 0, "a:1", 1), (9, 40, 1, "a:1", 2), (9, 40, 0, "a:1", 3), (9, 80, 0, "a:2", 4)];
    let failovers = [(7, 10, 0, "a:2", 5), (5, 10, 0, "a:3", 6), (3, 10, 0, "b:1", 7), (3, 50, 0, "b:2", 8)];
    let all = [&compressed[..], &compressed, &failovers, &failovers[2..]].concat();
    let expected = Vec::from_iter((1..=8).map(|id| format!("{id} x")));
    assert_eq!(it.apply(&Vec::from_iter(all.into_iter().map(event)), &target), expected);
}

/// Each row counts for far more than its message, as it has many columns.
#[test]
fn too_many_waiting_rows_do_not_keep_out_what_they_wait_for() {
    let (it, names) = (Connector::new(4, None), Vec::from_iter((0..900).map(|at| format!("c{at}"))));
    let target = sqlite().with(&format!(
        "CREATE TABLE items (id integer PRIMARY KEY, name text, {} integer)",
        names.join(" integer, ")
    ));
    let event = |partition, lsn, op, (id, name): (i64, &str), header: &str| {
        let mut row: Json = names.iter().map(|name| (name.clone(), 0)).collect();
        (row["id"], row["name"]) = (id.into(), name.into());
        KafkaMessage { headers: vec![(header.into(), "{}".into())], ..it.event(partition, lsn, op, row) }
    };
    let heirs = (1..=1100).map(|id| event(1 + id as i32 % 3, id + 1, "c", (id, GONE), "__debezium.oldkey"));
    it.kafka.write(TOPIC, &Vec::from_iter(heirs));
    let consumer = Consumer::new(&it.kafka, &target, ALL);
    let mut process = consumer.0.spawn(&["run"]);
    consumer.0.wait_for_status(&mut process, "all to wait", |it| it.to_string().contains("1100 waiting"));
    let old = [event(0, 1, "c", (0, "long"), "none"), event(0, 2, "d", (0, ""), "__debezium.newkey")];
    it.kafka.write(TOPIC, &old);
    process.wait_until("a row to enter", || target.count("items WHERE id = 1 AND name = 'long'") == 1);
    process.stop();
}

#[test]
fn a_truncate_holds_for_partitions_that_are_ahead_or_behind() {
    let (it, target) = (Connector::new(3, Some(plain_fields())), sqlite());
    let all = it.events(&[
        (1, 1, "r first", 1, "old"),
        (2, 1, "r last", 2, "old"),
        (2, 2, "c", 5, "old"),
        (0, 3, "t", 0, ""),
        (1, 4, "c", 4, "new"),
    ]);
    assert_eq!(it.apply(&all[..1], &target), ["1 old"]);
    assert_eq!(it.apply(&all[4..], &target), ["1 old", "4 new"]);
    assert_eq!(it.apply(&all[3..4], &target), ["4 new"]);
    assert_eq!(it.apply(&all[1..3], &target), ["4 new"]);
    assert_eq!(it.apply(&it.events(&[(2, 2, "c", 5, "old"), (2, 3, "t", 0, "")]), &target), ["4 new"]);
}

#[test]
fn rows_without_a_key_count_once_and_need_one_partition() {
    let (it, target) = (Connector { has_key: false, ..Connector::new(2, Some(plain_fields())) }, sqlite());
    let twice = [(0, 5, "c", 1, "a"), (0, 6, "c", 1, "a")];
    let first = it.events(
        &[
            &[(0, 1, "r first", 7, "broken off"), (0, 2, "r first", 8, "b"), (0, 2, "r last", 8, "b")],
            &twice[..],
            &twice,
        ]
        .concat(),
    );
    assert_eq!(it.apply(&first, &target), ["1 a", "1 a", "8 b", "8 b"]);
    finding(&Consumer::new(&it.kafka, &target, ALL).0.run(&["check", "--json"]), "warning", &["equal rows"]);
    it.kafka.write(TOPIC, &it.events(&[(1, 7, "d", 1, "a")]));
    Consumer::new(&it.kafka, &target, ALL).once().exits(1).complains(&[TOPIC, "no key", "one partition"]);
}

#[test]
fn logical_types_reach_created_and_existing_tables() {
    let with = |mut field: Json, name: &str, value: Json| {
        field[name] = value;
        field
    };
    let decimal = with(
        field("price", "bytes", "org.apache.kafka.connect.data.Decimal"),
        "parameters",
        json!({"scale": "2", "connect.decimal.precision": "9"}),
    );
    let logical = |name, base, kind| field(name, base, &format!("io.debezium.{kind}"));
    let columns = [
        (field("id", "int32", ""), json!(1), "int PRIMARY KEY", "1"),
        (decimal.clone(), json!("+DA="), "numeric(9, 2)", "-20.00"),
        (
            logical("free", "struct", "data.VariableScaleDecimal"),
            json!({"scale": 3, "value": "AQAAAAAAAAAAAAAAAAAAAAA="}),
            "numeric",
            "340282366920938463463374607431768211.456",
        ),
        (logical("day", "int32", "time.Date"), json!(-1), "date", "1969-12-31"),
        (logical("ms", "int64", "time.Timestamp"), json!(1001), "timestamp(3)", "1970-01-01 00:00:01.001"),
        (
            logical("us", "int64", "time.MicroTimestamp"),
            json!(9_223_372_036_825_200_000_i64),
            "timestamp",
            "infinity",
        ),
        (logical("clock", "int64", "time.MicroTime"), json!(86_400_000_000_i64), "time", "24:00:00"),
        (
            logical("zoned", "string", "time.ZonedTimestamp"),
            json!("2020-01-01T02:00:00.5+02:00"),
            "timestamptz",
            "2020-01-01 00:00:00.5+00",
        ),
        (logical("span", "int64", "time.MicroDuration"), json!(-90_000_000_000_i64), "interval", "-25:00:00"),
        (
            with(logical("flags", "bytes", "data.Bits"), "parameters", json!({"length": "12"})),
            json!("AQI="),
            "bit(12)",
            "001000000001",
        ),
        (logical("spot", "struct", "data.geometry.Point"), json!({"x": 1.5, "y": -2.0}), "point", "(1.5,-2)"),
        (field("ratio", "double", ""), json!("NaN"), "float8", "NaN"),
        (field("raw", "bytes", ""), json!("AP8="), "bytea", "\\x00ff"),
        (
            with(field("words", "array", ""), "items", field("", "string", "")),
            json!(["a b", null, "NULL", "\""]),
            "text[]",
            r#"{"a b",NULL,"NULL","\""}"#,
        ),
        (with(field("prices", "array", ""), "items", decimal), json!(["AQ=="]), "numeric(9, 2)[]", "{0.01}"),
    ];
    let name = |field: &Json| field["field"].as_str().unwrap().to_owned();
    let definitions = columns.each_ref().map(|it| format!("{} {}", name(&it.0), it.2)).join(", ");
    let table = format!("CREATE TABLE items ({definitions})");
    let values = columns.each_ref().map(|it| format!("'{}'", it.3)).join(", ");
    let expected = Engine::POSTGRES.database().with(&format!("{table}; INSERT INTO items VALUES ({values})"));
    for fields in [Some(columns.iter().map(|it| it.0.clone()).collect()), None] {
        let (it, target) = (Connector::new(1, fields), Engine::POSTGRES.database());
        it.kafka.write(
            TOPIC,
            &[it.event(0, 1, "c", columns.iter().map(|it| (name(&it.0), it.1.clone())).collect())],
        );
        let consumer = Consumer::new(&it.kafka, &target, ALL);
        if it.fields.is_none() {
            consumer.once().exits(1).complains(&["without a schema block", "create it"]);
            target.sql(&table);
        }
        consumer.once().succeeds();
        assert_equal(&expected, &target);
    }
}

#[test]
fn what_cannot_be_known_stops_it() {
    let (it, target) = (
        Connector::new(1, None),
        Engine::POSTGRES.database().with("CREATE TABLE items (id int PRIMARY KEY, name numeric(9, 2))"),
    );
    it.kafka.write(TOPIC, &it.events(&[(0, 1, "c", 1, "1234")]));
    let consumer = Consumer::new(&it.kafka, &target, ALL);
    consumer.once().exits(1).complains(&["offset 0", "id=1", "name", "digits or base64"]);
    consumer.model(&it.kafka, &target, "tables = ['items']\ndecimals = 'string'");
    it.kafka.write(TOPIC, &[KafkaMessage { value: Some("not JSON".into()), ..KafkaMessage::default() }]);
    consumer.once().exits(1).complains(&["offset 1", "no event of Debezium's"]);
    assert_eq!(target.text("SELECT name::text FROM items"), "1234.00");

    let (mut it, target) = (Connector::new(1, Some(plain_fields())), sqlite());
    it.apply(&it.events(&[(0, 1, "c", 1, "one")]), &target);
    it.fields =
        Some(json!([field("id", "int32", ""), field("name", "string", ""), field("note", "string", "")]));
    it.apply(&[it.event(0, 2, "c", json!({"id": 2, "name": "two", "note": "added"}))], &target);
    assert_eq!(target.text("SELECT note FROM items WHERE id = 2"), "added");
    it.fields =
        Some(json!([field("id", "int32", ""), field("name", "string", ""), field("remark", "string", "")]));
    it.kafka.write(TOPIC, &[it.event(0, 3, "u", json!({"id": 9, "name": GONE, "remark": "renamed"}))]);
    let consumer = Consumer::new(&it.kafka, &target, ALL);
    consumer.once().exits(1).complains(&["remark", "note under another name"]);
    target.sql("ALTER TABLE items RENAME note TO remark");
    consumer.once().exits(1).complains(&["id=9", "REPLICA IDENTITY FULL"]);
}

/// Another cluster stands in for the topic as it is afterwards.
#[test]
fn a_topic_that_was_made_again_or_grew_too_early_stops_it() {
    let (it, target) = (Connector::new(1, Some(plain_fields())), sqlite());
    let applied = it.events(&[(0, 1, "c", 1, "one"), (0, 2, "c", 2, "two")]);
    it.apply(&applied, &target);
    let again = Connector::new(1, Some(plain_fields()));
    for (lsn, complaint) in [(3, "was applied up to 2"), (4, "is not the message")] {
        again.kafka.write(TOPIC, &again.events(&[(0, lsn, "c", 3, "another")]));
        Consumer::new(&again.kafka, &target, ALL).once().exits(1).complains(&[complaint, "made again"]);
    }

    // Offsets at which no message was applied are not held against any.
    target.sql("UPDATE wakeline_offsets SET document = json_remove(document, '$.cursor.last')");
    let grown = Connector::new(4, Some(plain_fields()));
    let placed = |id| grown.events(&[(id % 4, id as i64, "c", id, "late")]).remove(0);
    assert_eq!(grown.apply(&[applied, (3..9).map(placed).collect()].concat(), &target).len(), 8);
    grown.kafka.write(TOPIC, &[KafkaMessage { partition: 0, ..placed(9) }]);
    for target in [target, sqlite()] {
        Consumer::new(&grown.kafka, &target, ALL).once().exits(1).complains(&["partitions were added"]);
    }
}
