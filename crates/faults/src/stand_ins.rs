//! What stands between the application and Wakeline on a mainframe: IBM's Capture, or an unload job.

use std::fs;
use std::time::Duration;

use wakeline_testkit::{Cell, Wakeline, ibm};

use crate::application::{LONGEST_NOTE, TABLES};
use crate::chore::Chore;
use crate::site::Site;

pub fn capture(site: &Site) -> Chore {
    let host = &site.database;
    ibm::install_capture(host, "1001");
    for (table, columns) in TABLES {
        let images: Vec<_> =
            columns.iter().map(|column| format!("{column}, {column} AS x{column}")).collect();
        let (images, name) = (images.join(", "), table.to_uppercase());
        host.sql(&format!(
            "
            CREATE TABLE asn.cd{table} AS SELECT ''::bytea AS ibmsnap_commitseq, ''::bytea AS ibmsnap_intentseq,
              'I'::char(1) AS ibmsnap_operation, {images} FROM {table} WITH NO DATA;
            CREATE UNIQUE INDEX ON asn.cd{table} (ibmsnap_commitseq, ibmsnap_intentseq);
            CREATE TRIGGER logged AFTER INSERT OR UPDATE OR DELETE ON {table} FOR EACH ROW EXECUTE FUNCTION db2.write();"
        ));
        let registration =
            format!("'PUBLIC', '{name}', 'N', 1, 'Y', 'Y', 'ASN', 'CD{name}', 'X', 'N', NULL, NULL");
        ibm::register(host, &registration);
    }
    Chore::start(host, Duration::from_millis(250), |session| session.try_sql(ibm::CAPTURE_CYCLE))
}

/// Writes the next `TABLE.gNUMBER` whenever the tables have changed. Returns once both files are there.
pub fn unload_job(site: &Site, wakeline: &Wakeline) -> Chore {
    for (table, columns) in TABLES {
        let field = |column: &&str| {
            let picture = if *column == "note" { format!("X({LONGEST_NOTE})") } else { "9(12)".into() };
            format!("          05 {} PIC {picture}.\n", column.to_uppercase().replace('_', "-"))
        };
        let fields: String = columns.iter().map(field).collect();
        wakeline.write(&format!("{table}.cpy"), &format!("       01 REC.\n{fields}"));
    }
    let (folder, mut unloaded, mut number) = (wakeline.path(""), Vec::new(), 0);
    let chore = Chore::start(&site.database, Duration::from_millis(1500), move |session| {
        let version = session.try_rows("PRAGMA data_version")?;
        if std::mem::replace(&mut unloaded, version.clone()) == version {
            return Ok(());
        }
        number += 1;
        for (table, _) in TABLES {
            let _ = fs::remove_file(folder.join(format!("{table}.g{}", number - 100)));
            let field = |cell: &Cell| match cell {
                Cell::Int(number) => format!("{number:012}"),
                text => text.to_string(),
            };
            let rows = session.try_rows(&format!("SELECT * FROM {table}"))?;
            let lines: String =
                rows.iter().map(|row| String::from_iter(row.iter().map(field)) + "\n").collect();
            let draft = folder.join("unload.tmp");
            fs::write(&draft, lines)
                .and_then(|()| fs::rename(&draft, folder.join(format!("{table}.g{number}"))))
                .unwrap();
        }
        Ok(())
    });
    wakeline_testkit::wait_until("the first unload", || wakeline.path("entries.g1").exists());
    chore
}
