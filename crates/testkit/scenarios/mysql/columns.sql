-- Columns that are computed or hidden, partitions, and DDL that touches no row.
-- == schema
CREATE TABLE parts (id int PRIMARY KEY, price int, doubled bigint AS (price * 2) VIRTUAL, label varchar(20) AS (concat('p', id)) STORED,
  secret int INVISIBLE, KEY (doubled)) PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (10), PARTITION high VALUES LESS THAN (100));
CREATE TABLE plain (id int PRIMARY KEY, v int) ENGINE = MyISAM;
-- == step
INSERT INTO parts (id, price, secret) VALUES (1, 5, 6), (2, NULL, NULL), (50, 7, 8);
INSERT INTO plain VALUES (1, 1), (2, 2);
-- == step: rows move between partitions, around changes of indexes and of other tables
UPDATE parts SET id = id + 20, secret = 9 WHERE id < 2;
CREATE INDEX by_price ON parts (price);
ALTER TABLE plain ADD KEY (v), COMMENT 'DROP TABLE plain';
CREATE TABLE scratch (parts int, plain int CHECK (plain > 0));
INSERT INTO scratch VALUES (1, 2);
ALTER TABLE scratch DROP parts, RENAME TO "parts ok";
DROP TABLE "parts ok";
OPTIMIZE TABLE parts;
DELETE FROM parts WHERE id = 50;
UPDATE plain SET v = v + 1;
-- == step: TRUNCATE between changes of the same keys
INSERT INTO plain VALUES (3, 3);
TRUNCATE /* all of */ plain;
INSERT INTO plain VALUES (3, 4);
TRUNCATE TABLE `{database}`.`parts`;
INSERT INTO parts (id, price) VALUES (2, 2);
