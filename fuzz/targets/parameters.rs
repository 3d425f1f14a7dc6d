#![no_main]

#[path = "../../crates/engine/src/model/parameter_lines.rs"]
mod parameter_lines;

wakeline_fuzz::target!(parameter_lines::fuzzing);
