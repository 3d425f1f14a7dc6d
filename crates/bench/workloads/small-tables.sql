-- 300 tables of {rows} rows: each transaction inserts into one, updates another and deletes from a third.
-- == schema
DO $$ BEGIN FOR n IN 1..300 LOOP
  EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY, amount bigint, note text)', n);
  END LOOP; END $$;
-- == rows
DO $$ BEGIN FOR n IN 1..300 LOOP
  EXECUTE format('INSERT INTO t%s SELECT i, 0, noise(30) FROM generate_series(1, {rows}) AS i', n);
  END LOOP; END $$;
-- == transaction
EXECUTE format('INSERT INTO t%s VALUES ($1, 0, $2)', pick(300)) USING {rows} + n, noise(30);
EXECUTE format('UPDATE t%s SET amount = amount + 1 WHERE id = $1', pick(300)) USING pick({rows});
EXECUTE format('DELETE FROM t%s WHERE id = $1', pick(300)) USING pick({rows});
