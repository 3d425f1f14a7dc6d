//! The manual as something to test: its pages, and playing their examples as a reader would.

mod guide;
mod page;
mod shell;

pub use guide::Guide;
pub use page::{Block, Page, repository};

/// The places must match those in `scripts/install-servers`.
pub fn python_with_jsonschema() -> std::path::PathBuf {
    let own = std::path::Path::new(&crate::postgres::servers_folder()).join("jsonschema/bin/python");
    if own.exists() { own } else { "/usr/bin/python3".into() }
}
