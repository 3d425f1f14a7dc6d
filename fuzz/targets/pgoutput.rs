#![no_main]

wakeline_fuzz::target!(wakeline_postgres::fuzzing);
