#![no_main]

wakeline_fuzz::target!(wakeline_debezium::read::fuzzing);
