-- Rows of 81 columns, of four types: each transaction adds one and changes a column in two.
-- == schema
CREATE TABLE ledger (id int PRIMARY KEY);
DO $$ BEGIN FOR n IN 1..20 LOOP
  EXECUTE format('ALTER TABLE ledger ADD count%1$s int, ADD name%1$s text, ADD price%1$s numeric(12, 2), ADD time%1$s timestamptz', n);
  END LOOP; END $$;
-- == rows
DO $$ BEGIN
  EXECUTE 'INSERT INTO ledger SELECT i'
    || repeat(', pick(1000000), noise(16), pick(1000000) / 100.0, now() - pick(100000) * interval ''1 minute''', 20)
    || ' FROM generate_series(1, {rows}) AS i';
  END $$;
-- == transaction
DECLARE
  counted int := pick({rows}); renamed int := pick({rows}); model ledger;
BEGIN
  UPDATE ledger SET count7 = count7 + 1 WHERE id = counted RETURNING * INTO model;
  UPDATE ledger SET name3 = noise(16) WHERE id = renamed;
  model.id := {rows} + n;
  INSERT INTO ledger SELECT model.*;
END;
