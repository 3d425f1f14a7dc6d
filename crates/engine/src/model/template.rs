//! The commented model that `init` writes.

use std::fmt::Write;

use super::{DEFAULT_STATE, SCHEMA_FILE};
use crate::AvailableTable;

/// The URLs must hold no password. Tables that cannot be captured as they are stand commented out.
pub fn template(source_url: &str, target_url: Option<&str>, tables: &[AvailableTable]) -> String {
    let quote = |text: &str| serde_json::to_string(text).expect("a string is plain data");
    let comment = |text: &str| text.replace(char::is_control, " ");
    let mut listed = String::new();
    for table in tables {
        let key =
            if table.key.is_empty() { "no key".into() } else { format!("key: {}", table.key.join(", ")) };
        let line = match table.problems.first() {
            None => format!("  {}, # {}", quote(&table.name), comment(&key)),
            Some(problem) => format!("  # {}, # {}", quote(&table.name), comment(problem)),
        };
        writeln!(listed, "{line}").expect("a String takes every write");
    }
    let mut delivery = format!(
        "[server.target]
url = {}

[subscription.main]
source = \"source\"
target = \"target\"
# Names, or patterns such as \"sales.*\".
tables = [
{listed}]
# A target table that holds rows is refused, unless what differs may be overwritten:
# existing = \"repair\"

# A map changes a table on its way. Only `from` is required; docs/mappings.md has the details.
# [[subscription.main.map]]
# from = \"payroll\"
# to = \"payroll_eu\"
# where = \"region = 'EU'\"
# rename = {{ emp_no = \"employee_id\" }}
# exclude = [\"ssn\"]
# compute = {{ full_name = \"first || ' ' || last\" }}
# types = {{ salary = \"numeric(12,2)\" }}
# rules = {{ hired = \"null\" }} # for values that do not fit
",
        quote(target_url.unwrap_or("sqlite:copy.db"))
    );
    if target_url.is_none() || tables.iter().all(|table| !table.problems.is_empty()) {
        let off = |line: &str| if line.is_empty() { "\n".into() } else { format!("# {line}\n") };
        delivery = format!(
            "# To replicate, fill in the target and the tables, and uncomment them.\n{}",
            delivery.lines().map(off).collect::<String>()
        );
    }
    format!(
        "#:schema ./{SCHEMA_FILE}
# A Wakeline model. `wakeline check` tests it against the servers, and `wakeline run` runs it.
# Paths are relative to this file. In a URL, ${{NAME}} stands for an environment variable.

# The change log and the catalog. If this folder is lost, it is rebuilt.
state = \"{DEFAULT_STATE}\"

[server.source]
url = {}
# log_limit = \"20GiB\"

{delivery}
# Optional: a table that a subscription names is registered with all its columns.
# [[registration]]
# server = \"source\"
# table = \"orders\"
# columns = [\"id\", \"total\"]
",
        quote(source_url)
    )
}

#[test]
fn any_table_name_stays_text() {
    let table = |name: &str, problems| AvailableTable {
        name: name.into(),
        key: vec![name.into()],
        problems,
        ..AvailableTable::default()
    };
    let name = "a\"\\\n[server.x]";
    let tables = [table(name, vec![]), table("b", vec![name.into()])];
    let parse = |target| {
        super::Model::parse(&template("sqlite:a", target, &tables), "m".as_ref(), &|_| None).unwrap()
    };
    assert_eq!(parse(Some("sqlite:b")).subscriptions["main"].tables, [name]);
    let text = template("sqlite:a", Some("sqlite:b"), &tables);
    let example =
        text.split("\n\n").find(|part| part.contains(".map]]")).unwrap().split_once('\n').unwrap().1;
    let text = text.replace(example, &example.replace("\n# ", "\n")[2..]);
    let model = super::Model::parse(&text, "m".as_ref(), &|_| None).unwrap();
    assert_eq!(model.subscriptions["main"].maps[0].rules.len(), 1);
    assert!(parse(None).subscriptions.is_empty());
}
