//! A short part of `scripts/faults`.

use wakeline_faults::{Campaign, Fault::*, Flow};

use crate::support::*;

#[test]
fn seeded_faults_leave_the_data_equal_or_name_the_way_on() {
    let flows = ["postgres-two-way", "mariadb-ccd", "sqlite-condense", "ibm-copy"];
    let kinds =
        vec![Kill, Crash, Cut, FullDisk, DamagedLog, DamagedCatalog, LostState, SecondProcess, ClockJump];
    let flows = Flow::named(&flows).unwrap();
    assert!(Campaign { program: PROGRAM.into(), seed: 1, faults: 40, flows, kinds, rigs: 4 }.run());
}
