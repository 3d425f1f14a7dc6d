#![no_main]

wakeline_fuzz::target!(wakeline_mysql::fuzzing::binlog);
