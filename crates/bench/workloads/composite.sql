-- Readings under a key of a text, a date and a number: two updates, a delete and an insert.
-- == schema
CREATE TABLE readings (meter text, day date, slot smallint, amount numeric(12, 3) NOT NULL, note text, PRIMARY KEY (meter, day, slot));
-- == rows
INSERT INTO readings SELECT 'meter-' || i % 5000, date '2020-01-01' + i / 5000 / 24, i / 5000 % 24, pick(100000) / 1000.0, noise(20)
  FROM generate_series(1, {rows}) AS i;
-- == transaction
DECLARE
  i int;
BEGIN
  FOR each IN 1..2 LOOP
    i := pick({rows});
    UPDATE readings SET amount = amount + 1.5 WHERE meter = 'meter-' || i % 5000 AND day = date '2020-01-01' + i / 5000 / 24 AND slot = i / 5000 % 24;
  END LOOP;
  i := pick({rows});
  DELETE FROM readings WHERE meter = 'meter-' || i % 5000 AND day = date '2020-01-01' + i / 5000 / 24 AND slot = i / 5000 % 24;
  INSERT INTO readings VALUES ('meter-' || n % 5000, date '2030-01-01' + n / 5000, 0, pick(100000) / 1000.0, noise(20));
END;
