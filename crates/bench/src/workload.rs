//! The rows and transactions that are measured. Their SQL is in `workloads`.

use wakeline_testkit::Database;

use crate::server::is_postgres;

/// `pick(n)` is uniform in 1 to n; `noise(n)` is n characters of a hash. Both get inlined.
const HELPERS: &str = "
    CREATE FUNCTION pg_temp.pick(n int) RETURNS int LANGUAGE sql RETURN floor(random() * n)::int + 1;
    CREATE FUNCTION pg_temp.noise(n int) RETURNS text LANGUAGE sql RETURN left(repeat(md5(random()::text), 4), n);
    SELECT setseed(0.5);
    SET synchronous_commit = off;";

const MYSQL_HELPERS: &str = "
CREATE FUNCTION pick(n int) RETURNS int NO SQL RETURN floor(rand() * n) + 1;
CREATE FUNCTION noise(n int) RETURNS varchar(128) NO SQL RETURN left(repeat(md5(rand()), 4), n);";

#[derive(Clone, Copy)]
pub struct Workload {
    sql: &'static str,
    /// What `{rows}` stands for in the SQL.
    rows: u64,
    transactions: u64,
    has_second_index: bool,
}

fn scaled(count: u64, scale: f64) -> u64 {
    ((count as f64 * scale) as u64).max(2)
}

impl Workload {
    pub fn tpcb(scale: f64) -> Self {
        Self::random_access(include_str!("../workloads/tpcb.sql"), 1_000_000, scale)
    }

    pub fn oltp(scale: f64) -> Self {
        Self::random_access(include_str!("../workloads/oltp.sql"), 1_000_000, scale)
    }

    pub fn relational(scale: f64) -> Self {
        Self::random_access(include_str!("../workloads/relational.sql"), 200_000, scale)
    }

    pub fn hot(scale: f64) -> Self {
        Self { rows: 1_000, ..Self::random_access(include_str!("../workloads/hot.sql"), 0, scale) }
    }

    pub fn documents(scale: f64) -> Self {
        Self::random_access(include_str!("../workloads/documents.sql"), 200_000, scale / 2.0)
    }

    pub fn composite(scale: f64) -> Self {
        Self::random_access(include_str!("../workloads/composite.sql"), 1_000_000, scale)
    }

    pub fn columns(scale: f64) -> Self {
        Self::random_access(include_str!("../workloads/columns.sql"), 200_000, scale / 2.0)
    }

    pub fn small_tables(scale: f64) -> Self {
        Self { rows: 1_000, ..Self::random_access(include_str!("../workloads/small-tables.sql"), 0, scale) }
    }

    pub fn bulk(scale: f64) -> Self {
        Self {
            sql: include_str!("../workloads/bulk.sql"),
            rows: 1_000,
            transactions: scaled(1_000, scale),
            has_second_index: true,
        }
    }

    pub fn one_transaction(scale: f64) -> Self {
        Self { rows: scaled(5_000_000, scale), transactions: 1, ..Self::bulk(scale) }
    }

    fn random_access(sql: &'static str, rows: u64, scale: f64) -> Self {
        Self { sql, rows: scaled(rows, scale), transactions: scaled(100_000, scale), has_second_index: true }
    }

    pub fn without_second_index(self) -> Self {
        Self { has_second_index: false, ..self }
    }

    /// The changes of `oltp` or `bulk`, which never vary, and the marker.
    pub fn plain_changes(&self) -> u64 {
        self.transactions * if self.section("rows").trim().is_empty() { self.rows } else { 4 } + 1
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    /// The workload's tables, and `marker`, whose one row follows the backlog.
    pub fn schema(&self) -> String {
        let schema = self.section("schema") + "\nCREATE TABLE marker (id int PRIMARY KEY);";
        let lines = schema.lines().filter(|line| self.has_second_index || !line.starts_with("CREATE INDEX"));
        lines.collect::<Vec<_>>().join("\n")
    }

    /// Creates the tables with their first rows, in the state that a settled database has them in.
    pub fn fill(&self, database: &Database) {
        database.sql(&self.schema());
        let mut session = database.session();
        if !is_postgres(database) {
            session.sql(MYSQL_HELPERS);
            session.sql(&self.section("mysql rows"));
            let body = self.section("mysql transaction").replace('\n', "\n  ");
            return session.sql(&format!(
                "CREATE PROCEDURE backlog() BEGIN DECLARE n int DEFAULT 1; WHILE n <= {} DO START TRANSACTION;\n  {body} \
                 COMMIT; SET n = n + 1; END WHILE; END",
                self.transactions
            ));
        }
        session.sql(HELPERS);
        session.sql(&self.postgres_section("rows"));
        session.sql("VACUUM (FREEZE, ANALYZE);\nCHECKPOINT;");
    }

    /// Commits the transactions and the marker. A loop inside the server is several times quicker
    /// than a client, and leaves the same WAL.
    pub fn build_backlog(&self, database: &Database) {
        let mut session = database.session();
        if is_postgres(database) {
            session.sql(HELPERS);
            let body = self.postgres_section("transaction").replace('\n', "\n  ");
            session.sql(&format!(
                "DO $$ BEGIN FOR n IN 1..{} LOOP\n  {body} COMMIT; END LOOP; END $$",
                self.transactions
            ));
        } else {
            session.sql(
                "SET GLOBAL innodb_flush_log_at_trx_commit = 0, GLOBAL sync_binlog = 0;\nCALL backlog()",
            );
            session.sql("SET GLOBAL innodb_flush_log_at_trx_commit = DEFAULT, GLOBAL sync_binlog = DEFAULT");
        }
        database.sql("INSERT INTO marker VALUES (1)");
    }

    fn section(&self, name: &str) -> String {
        let heading = format!("{name}\n");
        let section = self.sql.split("-- == ").find_map(|section| section.strip_prefix(&heading));
        section
            .unwrap_or_else(|| panic!("a workload lacks its section {name}"))
            .replace("{wide}", include_str!("../workloads/wide.sql"))
            .replace("{rows}", &self.rows.to_string())
    }

    fn postgres_section(&self, name: &str) -> String {
        self.section(name).replace("pick(", "pg_temp.pick(").replace("noise(", "pg_temp.noise(")
    }
}
