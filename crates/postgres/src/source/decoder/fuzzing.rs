//! The fuzz target for `pgoutput`'s messages, from their bytes to changes. The input is frames, each
//! after a byte of length. The table has lost the column `gone` and gained `added`.

use serde_json::json;
use wakeline_core::contract::Codec;
use wakeline_core::{Column, Layout, Micros, Table, Type};

use super::*;
use crate::TextCodec;
use crate::source::pgoutput::Frame;

const OID: u32 = 7;
const FORMER: [(&str, i16); 4] = [("id", 1), ("gone", 2), ("mood", 3), ("at", 4)];
const PRESENT: [(&str, i16); 4] = [("id", 1), ("mood", 3), ("at", 4), ("added", 5)];

pub fn seeds() -> Vec<Vec<u8>> {
    let oid = OID.to_be_bytes();
    let seed = |columns: [(&str, i16); 4], identity: &[u8], old: &[u8]| {
        let described = columns.map(|(name, number)| {
            [&[(number == 1).into()], name.as_bytes(), &[0], &[0, 0, 0, 25], &[0xff; 4]].concat()
        });
        let cells = columns.map(|(name, _)| match name {
            "id" => &b"t\0\0\0\x011"[..],
            "mood" => b"t\0\0\0\x03sad",
            "at" => b"t\0\0\0\x132024-01-01 00:00:00",
            _ => b"n",
        });
        let row = [&[0, 4][..], &cells.concat()].concat();
        let messages = [
            [&b"B"[..], &[0; 19], &[9]].concat(),
            b"M\x01\0\0\0\0\0\0\0\0wakeline.origin\0\0\0\0\x01o".into(),
            [b"R", &oid[..], b"public\0t\0", identity, &[0, 4], &described.concat()].concat(),
            [b"I", &oid[..], b"N", &row].concat(),
            [b"U", &oid[..], old, &row, b"N\0\x04t\0\0\0\x012uuu"].concat(),
            [b"D", &oid[..], old, &row].concat(),
            [b"T\0\0\0\x01\0", &oid[..]].concat(),
            [&b"C"[..], &[0; 25]].concat(),
        ];
        let frames =
            messages.map(|message| [&[25 + message.len() as u8, b'w'][..], &[0; 24], &message].concat());
        [&frames.concat()[..], &[18, b'k'], &[0; 17]].concat()
    };
    vec![seed(PRESENT, b"d", b"K"), seed(FORMER, b"f", b"O")]
}

fn described(columns: [(&str, i16); 4], label: &str) -> Captured {
    let marks = columns.map(|(name, number)| {
        let labels = if name == "mood" { json!({"1": label}) } else { json!({}) };
        let marks =
            json!({"number": number, "type_oid": 25, "type_modifier": -1, "altered_by": 0, "labels": labels});
        (name.into(), marks)
    });
    let (width, marks) = (columns[3].1, serde_json::Map::from_iter(marks));
    let dropped_by = if width == 5 { json!({"2": 9}) } else { json!({}) };
    let lineage = json!({"oid": OID, "columns": marks, "width": width, "dropped_by": dropped_by}).to_string();
    let column = |(name, _): (&str, i16)| {
        let canonical = if name == "at" { Type::Instant { digits: 6 } } else { Type::TEXT };
        Column { name: name.into(), canonical, ..Column::default() }
    };
    let layout = Layout { columns: columns.map(column).into(), key: vec![0] };
    Captured {
        table: Table { columns: layout.columns.clone(), lineage, ..Table::default() },
        layout,
        all_columns: true,
    }
}

pub fn run(mut input: &[u8]) -> bool {
    thread_local! {
        /// It is never connected to.
        static ADDRESS: Arc<Address> =
            Address::parse("postgres://u:p@127.0.0.1/d?sslmode=disable", &|_| None).unwrap().into();
        static TABLES: [Captured; 2] = [described(PRESENT, "glad"), described(FORMER, "sad")];
    }
    let [present, former] = TABLES.with(Clone::clone);
    let mut decoder = Decoder::of(&ADDRESS.with(Arc::clone), &Stop::default(), &[present], &[], Offset(100));
    let lineage = Lineage::of(&former.table);
    let fills = vec![None, None, None, Some(Fill::Null)];
    decoder.past.insert(0, Past { index: 1, table: (former, lineage), fills });
    decoder.owners.insert(OID, 0);
    let mut sink = Checked { layout: decoder.tables[0].0.layout.clone(), changes: 0 };
    while let Some(&length) = input.split_off_first() {
        let outcome = match input.split_off(..usize::from(length)).map(Frame::parse) {
            Some(Ok(Frame::Data { message, .. })) => take(&mut decoder, message, &mut sink),
            Some(Ok(Frame::Keepalive { .. })) => Ok(()),
            Some(Err(_)) | None => return false,
        };
        if outcome.is_err() {
            return false;
        }
    }
    sink.changes > 0
}

fn take(decoder: &mut Decoder, message: Message<'_>, sink: &mut Checked) -> Result<()> {
    match message {
        Message::Begin { commit_lsn, time, xid } => decoder.begin(Landmark { commit_lsn, time }, xid),
        Message::Commit { .. } => {}
        // `learn` would ask the server.
        Message::Relation(relation) => {
            let reading = (relation.oid == OID).then(|| decoder.reading(0, &relation, true));
            decoder.relations.insert(relation.oid, reading);
        }
        message => decoder.decode(message, sink)?,
    }
    Ok(())
}

/// Holds changes to what [`Change`] promises.
struct Checked {
    layout: Layout,
    changes: usize,
}

impl ChangeSink for Checked {
    fn change(&mut self, _: usize, change: Change<'_>) -> Result<()> {
        assert!(!matches!(change, Change::Insert { new } if !new.is_whole()));
        for row in change.before().into_iter().chain(change.after()) {
            assert_eq!(row.cells().count(), self.layout.columns.len());
            for (column, cell) in self.layout.columns.iter().zip(row.cells()) {
                if let Cell::Value(bytes) = cell {
                    drop(TextCodec.decode(column, bytes));
                }
            }
        }
        self.changes += 1;
        Ok(())
    }

    fn context(&mut self, _: Context<'_>) -> Result<()> {
        Ok(())
    }

    fn truncate(&mut self, _: &[usize]) -> Result<()> {
        Ok(())
    }

    fn interruption(&mut self, _: usize, _: &str) -> Result<()> {
        Ok(())
    }

    fn rollback(&mut self) -> Result<()> {
        Ok(())
    }

    fn commit(&mut self, _: Offset, _: &[u8], _: Micros) -> Result<()> {
        Ok(())
    }
}

#[test]
fn an_insert_that_lacks_a_cell_is_refused() {
    let mut seed = seeds().remove(0);
    let null = memchr::memmem::find(&seed, b"00:00n").unwrap() + 5;
    assert!(run(&seed));
    seed[null] = b'u';
    assert!(!run(&seed));
}

#[test]
fn the_seeds_are_read() {
    assert!(seeds().iter().all(|seed| run(seed)));
}
