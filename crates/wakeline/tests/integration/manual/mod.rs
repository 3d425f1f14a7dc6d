//! The manual is true: its guides run, its models load, and its links lead somewhere.
//! That its commands parse is tested beside the command line.

mod guides;
mod links;
mod models;

#[track_caller]
fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults = Vec::from_iter(faults);
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
