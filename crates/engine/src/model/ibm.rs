//! The keys of servers that hold IBM's tables.

use wakeline_core::ibm::Platform;

use super::{Model, Server};

impl Server {
    /// The journal's library and name.
    pub fn journal(&self) -> Option<(String, String)> {
        let (library, name) = self.journal.as_ref()?.split_once('/')?;
        (!library.is_empty() && !name.is_empty()).then(|| (library.to_uppercase(), name.to_uppercase()))
    }
}

/// What follows `odbc:`.
pub fn odbc_string(url: &str) -> Option<&str> {
    let (scheme, rest) = url.split_once(':')?;
    scheme.eq_ignore_ascii_case("odbc").then_some(rest)
}

/// A variable's value as it must stand in a connection string after `before`.
pub(super) fn odbc_value(before: &str, value: &str) -> String {
    let escaped = value.replace('}', "}}");
    if before.ends_with("={") {
        escaped
    } else if before.ends_with('=') && (value.contains([';', '{', '}', '=']) || value.trim() != value) {
        format!("{{{escaped}}}")
    } else {
        value.into()
    }
}

impl Model {
    pub(super) fn ibm_problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        for (name, server) in &self.servers {
            let mut refuse = |is_wrong: bool, problem: &str| {
                problems.extend(is_wrong.then(|| format!("server {name} {problem}")));
            };
            let is_journaled = server.platform == Some(Platform::I) && server.journal().is_some();
            refuse(
                server.journal.is_some() && !is_journaled,
                "has a journal, which is written \"LIBRARY/NAME\" and goes with platform = \"i\"",
            );
            refuse(
                server.members.is_some_and(|it| it.get() > 1)
                    && server.platform.unwrap_or_default() != Platform::Luw,
                "has members, which count those of a pureScale cluster; that goes with platform = \"luw\"",
            );
            refuse(
                server.capture.is_some() && server.kind.is_some(),
                "has both capture and kind; unload files have no change tables",
            );
        }
        problems
    }
}
