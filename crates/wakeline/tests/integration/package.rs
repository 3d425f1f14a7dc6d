//! `scripts/package`, with the program under test in place of a release build.

use std::process::Command;

use crate::support::*;

fn script(name: &str) -> Command {
    Command::new(repository().join("scripts").join(name))
}

#[test]
fn the_package_installs_replicates_and_leaves_the_data_when_purged() {
    let folder = tempfile::tempdir().unwrap();
    let mut package = script("package");
    package.args(["--binary", PROGRAM, "--quick", "--out"]).arg(folder.path());
    Process::spawn(&mut package).finish().succeeds();

    let (source, target) = (Engine::POSTGRES.database(), Engine::POSTGRES.database());
    let mut check = script("check-install");
    check.arg("--packages").arg(folder.path()).args(["--between", &source.url, &target.url]);
    Process::spawn(&mut check).finish().succeeds().prints(&["The archive works.", "The package works."]);
}
