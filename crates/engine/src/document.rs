//! The JSON in which subscribers remember things. Each document names its format.

use serde::{Deserialize, Serialize};
use wakeline_core::{Error, ErrorKind, Result};

/// The version of the documents that subscribers store with their data.
pub const FORMAT: u32 = 1;

pub fn json(content: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(content).expect("it is plain data")
}

/// For content that has no field for the format.
pub fn write_document(content: &impl Serialize) -> String {
    #[derive(Serialize)]
    struct Versioned<T> {
        format: u32,
        #[serde(flatten)]
        content: T,
    }
    json(&Versioned { format: FORMAT, content })
}

/// Reads a document that a subscriber stored, unless a later release wrote it.
pub fn read_document<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let damaged = |error| {
        Error::new(
            ErrorKind::Damage,
            format_args!("Wakeline's own record of its progress cannot be read: {error}"),
        )
        .with_fix("run `wakeline teardown`, and start again with existing = \"repair\"")
    };
    match serde_json::from_str::<Versioned>(text).map_err(damaged)?.format {
        ..=FORMAT => serde_json::from_str(text).map_err(damaged),
        later => Err(Error::new(
            ErrorKind::Setup,
            format_args!("the stored progress has format {later}, and this Wakeline reads up to {FORMAT}"),
        )
        .with_fix("use the newer Wakeline that wrote it")),
    }
}
