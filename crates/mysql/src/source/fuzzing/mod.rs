//! Fuzz targets for the binlog's events, its JSON, and the text that a server sends.

pub mod binlog;
pub mod json;
pub mod statements;

use std::sync::Arc;

use wakeline_core::contract::Captured;
use wakeline_core::{Column, Layout, Stop, Table, TableName};

use super::access::Access;
use super::status::Binlog;
use super::tables::Tables;
use super::tracer::Stages;
use crate::connection::Address;
use crate::native::column_of;

/// To the tables `d.a`, `d.b` and so on, each with a column `v` of one of these types.
fn access<'a>(types: impl Iterator<Item = &'a str>, mariadb: bool) -> Arc<Access> {
    let captured = |(declaration, name): (&str, char)| {
        let columns = vec![Column { name: "v".into(), ..column_of(declaration).unwrap() }];
        let table = Table { name: TableName::new("d", name), columns: columns.clone(), ..Table::default() };
        Captured { table, layout: Layout { columns, key: vec![0] }, all_columns: true }
    };
    let sets =
        [(8, "latin1"), (13, "sjis"), (45, "utf8mb4"), (63, "binary")].map(|(id, set)| (id, set.into()));
    Arc::new(Access {
        // It is never connected to.
        address: Address::parse("mysql://u@127.0.0.1/d?ssl-mode=DISABLED", None).unwrap().into(),
        stop: Stop::default(),
        binlog: Binlog { is_on: true, by_gtid: true, server: 1, is_synced: true },
        tables: Tables::of(&Vec::from_iter(types.zip('a'..).map(captured)), mariadb, false, sets.into()),
        stages: Stages::default(),
    })
}

/// The body of a query event in the database `d`.
fn query(sql_mode: u64, collation: u8, text: &[u8]) -> Vec<u8> {
    let variables = [&[1], &sql_mode.to_le_bytes()[..], &[4, collation, 0, 0, 0, 0, 0]].concat();
    [&[0; 8][..], &[1, 0, 0, variables.len() as u8, 0], &variables, b"d\0", text].concat()
}

#[test]
fn the_seeds_are_read() {
    binlog::seeds().iter().for_each(|seed| assert!(binlog::run(seed), "{}", seed.escape_ascii()));
    json::seeds().iter().for_each(|seed| assert!(json::run(seed), "{}", seed.escape_ascii()));
    statements::seeds().iter().for_each(|seed| assert!(statements::run(seed), "{}", seed.escape_ascii()));
}
