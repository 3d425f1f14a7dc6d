-- JSON documents of about 1.5 kB under UUID keys: each transaction adds one, edits one and touches one.
-- == schema
CREATE TABLE documents (id uuid PRIMARY KEY, body jsonb NOT NULL, touched timestamptz NOT NULL);
-- == rows
INSERT INTO documents SELECT md5(i::text)::uuid,
  jsonb_build_object('title', noise(40), 'lines', (SELECT jsonb_agg(jsonb_build_object('n', i + line, 'text', noise(90))) FROM generate_series(1, 12) AS line)),
  now() FROM generate_series(1, {rows}) AS i;
-- == transaction
DECLARE
  edited uuid := md5(pick({rows})::text); seen uuid := md5(pick({rows})::text);
BEGIN
  INSERT INTO documents SELECT md5(({rows} + n)::text)::uuid, body || jsonb_build_object('copy', n), clock_timestamp() FROM documents WHERE id = seen;
  UPDATE documents SET body = jsonb_set(body, '{title}', to_jsonb(noise(40))) WHERE id = edited;
  UPDATE documents SET touched = clock_timestamp() WHERE id = seen;
END;
