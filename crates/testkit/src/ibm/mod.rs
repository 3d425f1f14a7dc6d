//! IBM's control tables, and a stand-in for its Capture.

use crate::Database;

/// One cycle of the Capture that [`install_capture`] has installed.
pub const CAPTURE_CYCLE: &str = "SELECT pg_advisory_xact_lock(2), db2.capture()";

/// In PostgreSQL. A table is logged once it has a trigger that calls `db2.write()`.
pub fn install_capture(host: &Database, level: &str) {
    create_control_tables(host, level);
    host.sql(include_str!("capture.sql"));
}

/// Capture's control tables but that for signals, with a global row at LSN 1.
pub fn create_control_tables(database: &Database, level: &str) {
    database.sql("@postgres CREATE SCHEMA ASN;");
    database.sql(&include_str!("control.sql").replace("{asn}", asn(database)).replace("{level}", level));
    let global = format!("'', '', 'Y', 0, 'N', 'N', NULL, NULL, NULL, NULL, NULL, {}", lsn(1, level));
    register(database, &global);
}

/// What the control tables' names start with.
pub fn asn(database: &Database) -> &'static str {
    if matches!(database.family(), "postgres" | "odbc") { "ASN." } else { "" }
}

pub fn register(database: &Database, values: &str) {
    database.sql(&format!(
        "INSERT INTO {}IBMSNAP_REGISTER (SOURCE_OWNER, SOURCE_TABLE, GLOBAL_RECORD, SOURCE_STRUCTURE, SOURCE_CONDENSED,
           SOURCE_COMPLETE, CD_OWNER, CD_TABLE, BEFORE_IMG_PREFIX, CHG_UPD_TO_DEL_INS, CD_OLD_SYNCHPOINT, SYNCHPOINT,
           SOURCE_VIEW_QUAL, DISABLE_REFRESH, ARCH_LEVEL, OPTION_FLAGS)
           VALUES ({values}, 0, 0, '0801', 'NNNN')",
        asn(database)
    ));
}

/// In portable SQL.
pub fn lsn(number: u64, level: &str) -> String {
    format!("{{hex}}'{number:0digits$x}'", digits = if level == "0801" { 20 } else { 32 })
}
