//! A checksum over all that the catalog holds, since SQLite has none. It is kept as the `application_id`.

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use xxhash_rust::xxh3::Xxh3;

use super::FORMAT;

pub enum Seal {
    Whole,
    Broken,
    /// The catalog is new, or was last written without one.
    Absent,
}

pub fn verify(db: &mut Connection) -> rusqlite::Result<Seal> {
    let db = db.transaction()?;
    let stored: i32 = db.pragma_query_value(None, "application_id", |row| row.get(0))?;
    // The checksum reads no index.
    let is_sound = db.query_row("PRAGMA integrity_check(1)", [], |row| Ok(row.get_ref(0)? == "ok".into()))?;
    Ok(match stored {
        0 if is_sound => Seal::Absent,
        _ if is_sound && stored == checksum(&db)? => Seal::Whole,
        _ => Seal::Broken,
    })
}

/// Commits `work` together with the checksum that results.
pub fn write(
    db: &mut Connection,
    work: impl FnOnce(&Connection) -> rusqlite::Result<()>,
) -> rusqlite::Result<()> {
    let (before, db) = (db.total_changes(), db.transaction()?);
    work(&db)?;
    if db.total_changes() != before {
        db.pragma_update(None, "application_id", checksum(&db)?)?;
    }
    db.commit()
}

/// Never 0. It takes in the format, so that a later one is not mistaken for a damaged number.
fn checksum(db: &Connection) -> rusqlite::Result<i32> {
    let mut hash = Xxh3::with_seed(FORMAT as u64);
    let mut tables = db.prepare("SELECT name, sql FROM sqlite_schema WHERE type = 'table' ORDER BY name")?;
    for table in tables.query_map([], |row| Ok((row.get::<_, String>(0)?, row.get::<_, String>(1)?)))? {
        let (name, definition) = table?;
        hash.update(definition.as_bytes());
        let mut statement = db.prepare(&format!("SELECT * FROM \"{name}\" ORDER BY rowid"))?;
        let (width, mut rows) = (statement.column_count(), statement.query([])?);
        while let Some(row) = rows.next()? {
            for at in 0..width {
                match row.get_ref(at)? {
                    ValueRef::Text(text) => hash.update(text),
                    ValueRef::Integer(number) => hash.update(&number.to_le_bytes()),
                    _ => hash.update(&[0xff]),
                }
                hash.update(&[0]);
            }
        }
    }
    Ok(hash.digest() as i32 | 1)
}
