//! Text from the server: logged statements, definitions of tables, types, and sets of GTIDs. The input
//! is a byte that chooses the SQL mode and the character set, and then the text.

use std::sync::{Arc, LazyLock};

use wakeline_core::Offset;

use super::{access, query};
use crate::catalog::assemble;
use crate::connection::Record;
use crate::native::column_of;
use crate::source::access::Access;
use crate::source::binlog::{Event, Query, kind};
use crate::source::gtid::Gtids;
use crate::source::statement::{Control, Statements, scout};

pub fn seeds() -> Vec<Vec<u8>> {
    let texts = [
        "/*!40000 ALTER ONLINE TABLE IF EXISTS d.a WAIT 3 ADD (b int DEFAULT 7, c text NOT NULL DEFAULT 'x'), \
         CHANGE v w int, MODIFY w bigint, ALTER w SET DEFAULT 1, DROP KEY k, RENAME COLUMN b TO `x``y` */",
        "ALTER TABLE a COMMENT 'it\\'s' ENGINE=InnoDB, EXCHANGE PARTITION p WITH TABLE e.t, RENAME AS b",
        "# why\n-- so\nSET STATEMENT x=1 FOR RENAME TABLE a TO b, `c` TO a",
        "CREATE OR REPLACE TABLE a (v int)",
        "DROP INDEX IF EXISTS `PRIMARY` ON a",
        "DROP SCHEMA IF EXISTS d",
        "ROLLBACK TO `s`",
        "CREATE TABLE `a` (`v` varchar(9) DEFAULT _utf8mb4'a''\\n' INVISIBLE CHECK (json_valid(`v`)), \
         `w` int GENERATED ALWAYS AS ((`v` + 1)) VIRTUAL, PRIMARY KEY (`v`(3) DESC), UNIQUE KEY `k` ((f(`w`))), \
         CONSTRAINT `f` FOREIGN KEY (`w`) REFERENCES `d`.`p` (`x`) ON DELETE SET NULL, CONSTRAINT `c` CHECK (`w`))",
        "CREATE TABLE `a` (`v` bit DEFAULT b'1' ON UPDATE current_timestamp(3), `w` int DEFAULT 0x31 AUTO_INCREMENT)",
        "enum('a)','b') character set latin1 collate latin1_bin",
        "decimal(12, 2) unsigned zerofill",
        "3e11fa47-71ca-11e1-9e33-c80aa9429562:1-40:42:nightly:1-3,\n0-1-100",
    ];
    texts.map(|text| [&[0], text.as_bytes()].concat()).into()
}

pub fn run(input: &[u8]) -> bool {
    static ACCESS: LazyLock<Arc<Access>> = LazyLock::new(|| access(["int"].into_iter(), false));
    let Some((&choice, text)) = input.split_first() else { return false };
    let sql_mode = u64::from(choice & 1) << 2 | u64::from(choice & 2) << 19;
    let body = &query(sql_mode, [45, 8, 13, 63][usize::from(choice >> 2 & 3)], text);
    let event = Event { seconds: 0, kind: kind::QUERY, server: 0, size: 0, end: 0, flags: 0, body };
    let query = Query::parse(&event).unwrap();
    let is_control = Control::of(&query).unwrap().is_some();
    let is_ddl = !scout(&ACCESS, &query, choice & 16 != 0, Offset(1)).unwrap().is_empty();
    // Any other statement would have the server asked.
    if is_ddl {
        drop(Statements::default().judge(&ACCESS, &query, false, Offset(1)));
    }
    let text = &String::from_utf8_lossy(text);
    [is_control, is_ddl, is_definition(text, choice & 16 != 0), is_type(text), is_gtids(text)].contains(&true)
}

fn is_definition(sql: &str, mariadb: bool) -> bool {
    let record = |texts: &[&str]| Record(texts.iter().map(|&text| Some(text.into())).collect());
    let columns = [("v", "varchar(9)"), ("w", "int")]
        .map(|(name, declared)| record(&["d", "a", "1", name, declared, "utf8mb4_bin", "NO"]));
    assemble(&record(&["d", "a"]), columns.iter(), sql, mariadb).is_ok()
}

fn is_type(declaration: &str) -> bool {
    column_of(declaration).is_some()
}

fn is_gtids(text: &str) -> bool {
    let Some(set) = Gtids::parse(text) else { return false };
    let again = Gtids::parse(&set.to_string()).expect("a set reads back");
    assert!(again.contains(&set) && (again.count(), again.to_binary()) == (set.count(), set.to_binary()));
    true
}
