-- Work that reaches the binlog although it is rolled back.
-- == schema
CREATE TABLE kept (id int PRIMARY KEY, v text);
CREATE TABLE notes (id int PRIMARY KEY) ENGINE = MyISAM;
-- == step
INSERT INTO kept VALUES (1, 'first');
-- == step: XA transactions that end in each way
XA START '{database}', 'undone';
DELETE FROM kept;
XA END '{database}', 'undone';
XA PREPARE '{database}', 'undone';
XA ROLLBACK '{database}', 'undone';
XA START '{database}', x'00ff', 77;
INSERT INTO kept VALUES (2, 'two phases');
XA END '{database}', x'00ff', 77;
XA PREPARE '{database}', x'00ff', 77;
XA COMMIT '{database}', x'00ff', 77;
XA START '{database}';
INSERT INTO kept VALUES (3, 'one phase');
XA END '{database}';
XA COMMIT '{database}' ONE PHASE;
XA START '{database}', 'idle';
SELECT count(*) FROM kept;
XA END '{database}', 'idle';
XA PREPARE '{database}', 'idle';
XA COMMIT '{database}', 'idle';
-- == step: a write that cannot be undone keeps the undone ones in the log, more of them than memory takes
BEGIN;
UPDATE kept SET v = 'before' WHERE id = 1;
SAVEPOINT "Outer ""one""";
INSERT INTO kept SELECT 10 + i, repeat('k', 9000) FROM {numbers} WHERE i <= 150;
SAVEPOINT inner_one;
UPDATE kept SET v = repeat('u', 9000);
@mariadb INSERT INTO notes VALUES (1);
ROLLBACK TO INNER_ONE;
DELETE FROM kept WHERE id > 20;
SAVEPOINT inner_one;
DELETE FROM kept;
ROLLBACK TO inner_one;
COMMIT;
BEGIN;
SAVEPOINT at_once;
DELETE FROM kept;
@mariadb INSERT INTO notes VALUES (2);
ROLLBACK TO at_once;
INSERT INTO kept VALUES (5, 'after an early savepoint');
COMMIT;
CREATE TEMPORARY TABLE brief (id int);
BEGIN;
DELETE FROM kept;
DROP TEMPORARY TABLE brief;
ROLLBACK;
INSERT INTO kept VALUES (4, 'after');
