SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA wakeline;
CREATE FUNCTION wakeline.wakeline_shadow_stock_4f80605d() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    AS $$
#variable_conflict use_variable
BEGIN
IF pg_catalog.current_setting('wakeline.bypass_shadows', true) OPERATOR(pg_catalog.=) 'on' THEN
  RETURN NULL;
END IF;
DECLARE
  clock bigint := pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()) OPERATOR(pg_catalog.*) 1000000;
  writer bigint := pg_catalog.txid_current();
  purged bigint;
  gone boolean;
BEGIN
  IF TG_OP OPERATOR(pg_catalog.=) 'UPDATE' AND NEW."id" OPERATOR(pg_catalog.=) OLD."id" THEN
    INSERT INTO "wakeline"."wakeline_shadow_stock_4f80605d" AS s (k1, version, origin, replaced_version, replaced_origin, generation_version, generation_origin, transaction_id, written_at, deleted, resolved, c1) VALUES (NEW."id", GREATEST(clock, purged OPERATOR(pg_catalog.+) 1), 793662760, 0, 0, 0, 0, writer, clock, 0, 0, NULL)
      ON CONFLICT (k1) DO UPDATE SET replaced_version = s.version, replaced_origin = s.origin, version = GREATEST(clock, s.version OPERATOR(pg_catalog.+) 1), origin = 793662760, transaction_id = writer, written_at = clock, deleted = 0, resolved = 0, message = NULL, c1 = NULL
      WHERE s.transaction_id OPERATOR(pg_catalog.<>) writer;
    IF NOT FOUND THEN
      gone := false;
      IF pg_catalog.to_regclass(E'"public"."stock"') IS NOT NULL THEN
        gone := NOT EXISTS (SELECT FROM ONLY "public"."stock" t WHERE t."id" OPERATOR(pg_catalog.=) NEW."id" AND t."id" OPERATOR(pg_catalog.=) NEW."id");
      END IF;
      UPDATE "wakeline"."wakeline_shadow_stock_4f80605d" AS s SET replaced_version = s.version, replaced_origin = s.origin, version = GREATEST(clock, s.version OPERATOR(pg_catalog.+) 1), origin = 793662760, transaction_id = writer, written_at = clock, deleted = CASE WHEN gone THEN 1 ELSE 0 END, resolved = 0, message = NULL, c1 = CASE WHEN gone THEN s.c1 END WHERE s.k1 OPERATOR(pg_catalog.=) NEW."id";
    END IF;
    RETURN NULL;
  END IF;
  IF TG_OP OPERATOR(pg_catalog.=) 'TRUNCATE' THEN
    RAISE feature_not_supported USING HINT = 'Use DELETE, which reaches the other sites.',
      MESSAGE = pg_catalog.format('cannot truncate %I: Wakeline replicates it two-way', TG_TABLE_NAME);
  END IF;
  IF NOT TG_OP OPERATOR(pg_catalog.=) 'INSERT' THEN
    INSERT INTO "wakeline"."wakeline_shadow_stock_4f80605d" AS s (k1, version, origin, replaced_version, replaced_origin, generation_version, generation_origin, transaction_id, written_at, deleted, resolved, c1) VALUES (OLD."id", GREATEST(clock, purged OPERATOR(pg_catalog.+) 1), 793662760, 0, 0, 0, 0, writer, clock, 1, 0, OLD."amount")
      ON CONFLICT (k1) DO UPDATE SET replaced_version = s.version, replaced_origin = s.origin, version = GREATEST(clock, s.version OPERATOR(pg_catalog.+) 1), origin = 793662760, transaction_id = writer, written_at = clock, deleted = 1, resolved = 0, message = NULL, c1 = OLD."amount"
      WHERE s.transaction_id OPERATOR(pg_catalog.<>) writer;
    IF NOT FOUND THEN
      gone := true;
      IF pg_catalog.to_regclass(E'"public"."stock"') IS NOT NULL THEN
        gone := NOT EXISTS (SELECT FROM ONLY "public"."stock" t WHERE t."id" OPERATOR(pg_catalog.=) OLD."id" AND t."id" OPERATOR(pg_catalog.=) OLD."id");
      END IF;
      UPDATE "wakeline"."wakeline_shadow_stock_4f80605d" AS s SET replaced_version = s.version, replaced_origin = s.origin, version = GREATEST(clock, s.version OPERATOR(pg_catalog.+) 1), origin = 793662760, transaction_id = writer, written_at = clock, deleted = CASE WHEN gone THEN 1 ELSE 0 END, resolved = 0, message = NULL, c1 = CASE WHEN gone THEN OLD."amount" END WHERE s.k1 OPERATOR(pg_catalog.=) OLD."id";
    END IF;
  END IF;
  IF NOT TG_OP OPERATOR(pg_catalog.=) 'DELETE' THEN
    purged := pg_catalog.pg_sequence_last_value('"wakeline"."floor"');
    INSERT INTO "wakeline"."wakeline_shadow_stock_4f80605d" AS s (k1, version, origin, replaced_version, replaced_origin, generation_version, generation_origin, transaction_id, written_at, deleted, resolved, c1) VALUES (NEW."id", GREATEST(clock, purged OPERATOR(pg_catalog.+) 1), 793662760, 0, 0, GREATEST(clock, purged OPERATOR(pg_catalog.+) 1), 793662760, writer, clock, 0, 0, NULL)
      ON CONFLICT (k1) DO UPDATE SET replaced_version = s.version, replaced_origin = s.origin, generation_version = GREATEST(clock, s.version OPERATOR(pg_catalog.+) 1), generation_origin = 793662760, version = GREATEST(clock, s.version OPERATOR(pg_catalog.+) 1), origin = 793662760, transaction_id = writer, written_at = clock, deleted = 0, resolved = 0, message = NULL, c1 = NULL
      WHERE s.transaction_id OPERATOR(pg_catalog.<>) writer;
    IF NOT FOUND THEN
      gone := false;
      IF pg_catalog.to_regclass(E'"public"."stock"') IS NOT NULL THEN
        gone := NOT EXISTS (SELECT FROM ONLY "public"."stock" t WHERE t."id" OPERATOR(pg_catalog.=) NEW."id" AND t."id" OPERATOR(pg_catalog.=) NEW."id");
      END IF;
      UPDATE "wakeline"."wakeline_shadow_stock_4f80605d" AS s SET replaced_version = s.version, replaced_origin = s.origin, generation_version = GREATEST(clock, s.version OPERATOR(pg_catalog.+) 1), generation_origin = 793662760, version = GREATEST(clock, s.version OPERATOR(pg_catalog.+) 1), origin = 793662760, transaction_id = writer, written_at = clock, deleted = CASE WHEN gone THEN 1 ELSE 0 END, resolved = 0, message = NULL, c1 = CASE WHEN gone THEN s.c1 END WHERE s.k1 OPERATOR(pg_catalog.=) NEW."id";
    END IF;
    IF pg_catalog.pg_sequence_last_value('"wakeline"."floor"') OPERATOR(pg_catalog.>) COALESCE(purged, 0) THEN
      purged := pg_catalog.pg_sequence_last_value('"wakeline"."floor"');
      UPDATE "wakeline"."wakeline_shadow_stock_4f80605d" AS s SET replaced_version = s.version, replaced_origin = s.origin, generation_version = purged OPERATOR(pg_catalog.+) 1, version = purged OPERATOR(pg_catalog.+) 1 WHERE s.k1 OPERATOR(pg_catalog.=) NEW."id" AND s.replaced_version OPERATOR(pg_catalog.=) 0 AND s.version OPERATOR(pg_catalog.<=) purged;
    END IF;
  END IF;
  RETURN NULL;
END;
END$$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.items (
    id bigint NOT NULL,
    name text,
    amount bigint
);
ALTER TABLE public.items ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.items_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.kinds (
    id integer NOT NULL,
    n numeric(12,3),
    f double precision,
    t character varying(9),
    b bytea,
    d date,
    at timestamp without time zone,
    h time without time zone,
    yes boolean DEFAULT true,
    list text[] DEFAULT '{a,NULL}'::text[],
    z timestamp with time zone DEFAULT '2024-01-01 00:00:00+00'::timestamp with time zone,
    j jsonb DEFAULT '{"a": 1}'::jsonb
);
CREATE TABLE public.stock (
    id integer NOT NULL,
    note character varying(9),
    amount integer NOT NULL
);
ALTER TABLE ONLY public.stock REPLICA IDENTITY FULL;
CREATE SEQUENCE wakeline.floor
    START WITH 0
    INCREMENT BY 1
    MINVALUE 0
    NO MAXVALUE
    CACHE 1;
CREATE TABLE wakeline.subscriptions (
    subscription text NOT NULL,
    revision bigint NOT NULL,
    checkpoint text NOT NULL
);
CREATE TABLE wakeline.tables (
    subscription text NOT NULL,
    target_table text NOT NULL,
    document text NOT NULL
);
CREATE TABLE wakeline.wakeline_conflict (
    id bigint NOT NULL,
    state character varying(20) NOT NULL,
    table_name text NOT NULL,
    document text NOT NULL
);
CREATE TABLE wakeline.wakeline_mesh (
    id character varying(40) NOT NULL,
    kind character varying(40) NOT NULL,
    document text NOT NULL
);
CREATE TABLE wakeline.wakeline_quarantine (
    subscription character varying(100) NOT NULL,
    number bigint NOT NULL,
    format bigint,
    target_table text,
    row_key text,
    error text,
    committed_at timestamp with time zone,
    transaction_id bigint,
    layout text,
    old_row bytea,
    new_row bytea
);
CREATE TABLE wakeline.wakeline_shadow_stock_4f80605d (
    k1 integer NOT NULL,
    version bigint NOT NULL,
    origin bigint NOT NULL,
    replaced_version bigint NOT NULL,
    replaced_origin bigint NOT NULL,
    generation_version bigint NOT NULL,
    generation_origin bigint NOT NULL,
    transaction_id bigint NOT NULL,
    written_at bigint NOT NULL,
    deleted bigint NOT NULL,
    resolved bigint NOT NULL,
    c1 integer,
    message bytea
);
COMMENT ON TABLE wakeline.wakeline_shadow_stock_4f80605d IS 'Wakeline shadow 10970f134f80605d';
COPY public.items (id, name, amount) FROM stdin;
1	één	10
2	two	20
3	\N	30
\.
COPY public.kinds (id, n, f, t, b, d, at, h, yes, list, z, j) FROM stdin;
1	-12.500	0.1	één	\\x00ff	2024-02-29	2024-02-29 23:59:59	12:30:00	t	{a,NULL}	2024-01-01 00:00:00+00	{"a": 1}
2	\N	\N	later	\N	\N	\N	\N	t	{a,NULL}	2024-01-01 00:00:00+00	{"a": 1}
\.
COPY public.stock (id, note, amount) FROM stdin;
2	first	10
1	winner	13
\.
COPY wakeline.subscriptions (subscription, revision, checkpoint) FROM stdin;
inward	14	{"format":1,"capture":"wakeline_local_7a2f558c","history":"sqlite","sequence":{"epoch":1,"counter":7},"position":{"offset":"26","proof":"63018f7b37bb16d7"},"time":1799101264713000}
both.back	6	{"format":1,"capture":"wakeline_local_7a2f558c","history":"sqlite","sequence":{"epoch":1,"counter":8},"position":{"offset":"32","proof":"344c8dfe0543d5f6"},"time":1799101265615000,"applied":"31","needs":{}}
\.
COPY wakeline.tables (subscription, target_table, document) FROM stdin;
inward	public.items	{"format":1,"state":"live","cause":null,"created":true,"linked":true,"source":{"name":{"schema":"","name":"items"},"engine":"sqlite","columns":[{"name":"id","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":true,"default":{"value":"counter","native":""},"generated":null,"uncaptured":false},{"name":"name","type":{"text":{"length":null,"padded":false}},"native":"TEXT","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"amount","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false}],"key":["id"],"indexes":[],"foreign_keys":[],"prerequisites":[],"options":"","before_images":true,"incarnation":"2","lineage":"51479707642838 \\"id\\", \\"name\\", \\"amount\\""},"layout":{"columns":[{"name":"id","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":true,"default":{"value":"counter","native":""},"generated":null,"uncaptured":false},{"name":"name","type":{"text":{"length":null,"padded":false}},"native":"TEXT","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"amount","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false}],"key":[0]},"incarnation":"16423/16456","rows_copied":3,"drift":0,"quarantined":1,"map":{},"rules":{},"root":9613149085237577285,"stamp":9613149085237577285,"targets":["id","name","amount"],"retired":[],"copied_at":"1","resyncs":false,"is_remade":false}
both.back	two-way: stock	{"format":1,"epoch":0,"table":{"name":{"schema":"","name":"stock"},"engine":"sqlite","columns":[{"name":"id","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":true,"default":{"value":"counter","native":""},"generated":null,"uncaptured":false},{"name":"note","type":{"text":{"length":null,"padded":false}},"native":"TEXT","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"amount","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false}],"key":["id"],"indexes":[],"foreign_keys":[],"prerequisites":[],"options":"","before_images":true,"incarnation":"17","lineage":"100241274522577 \\"id\\", \\"note\\", \\"amount\\""},"layout":{"columns":[{"name":"id","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":true,"default":{"value":"counter","native":""},"generated":null,"uncaptured":false},{"name":"note","type":{"text":{"length":null,"padded":false}},"native":"TEXT","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"amount","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false}],"key":[0]}}
both.back	two-way: wakeline_shadow_stock_4f80605d	{"format":1,"epoch":0,"table":{"name":{"schema":"","name":"wakeline_shadow_stock_4f80605d"},"engine":"sqlite","columns":[{"name":"k1","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"version","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"origin","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"replaced_version","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"replaced_origin","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"generation_version","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"generation_origin","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"transaction_id","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"written_at","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"deleted","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"resolved","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"c1","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"message","type":"bytes","native":"BLOB","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false}],"key":["k1"],"indexes":[],"foreign_keys":[],"prerequisites":[],"options":"WITHOUT ROWID","before_images":true,"incarnation":"20","lineage":"32467157961468 \\"k1\\", \\"version\\", \\"origin\\", \\"replaced_version\\", \\"replaced_origin\\", \\"generation_version\\", \\"generation_origin\\", \\"transaction_id\\", \\"written_at\\", \\"deleted\\", \\"resolved\\", \\"c1\\", \\"message\\""},"layout":{"columns":[{"name":"k1","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"version","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"origin","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"replaced_version","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"replaced_origin","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"generation_version","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"generation_origin","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"transaction_id","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"written_at","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"deleted","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"resolved","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":false,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"c1","type":{"int":{"bits":64}},"native":"INTEGER","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false},{"name":"message","type":"bytes","native":"BLOB","strays":"any_value","nullable":true,"collation":null,"lenient_equality":false,"has_default":false,"generated":null,"uncaptured":false}],"key":[0]}}
\.
COPY wakeline.wakeline_conflict (id, state, table_name, document) FROM stdin;
1799101265806483	resolved	public.stock	{"format":1,"id":1799101265806483,"state":"resolved","server":"server","table":{"schema":"public","name":"stock"},"key":"id=1","subject":"b0e0211409afe35d71e876bd8fa90793","kind":"update-update","winner":{"server":"local","stamp":{"version":1799101264713000,"origin":1485289071},"written_at":1799101264713000,"transaction":null,"row":[["id","1"],["note","winner"],["amount","12"]]},"loser":{"server":"server","stamp":{"version":1799101264669704,"origin":793662760},"written_at":1799101264669704,"transaction":795,"row":[["id","1"],["note","loser"],["amount","11"]]},"restorable":{"columns":[["id","integer"],["note","character varying(9)"],["amount","integer"]],"key":[0],"counters":[2],"cells":"0000000131000000056c6f736572000000023131"}}
\.
COPY wakeline.wakeline_mesh (id, kind, document) FROM stdin;
89898c5adc1044b09cba2df257fd1cec	server	{"format":1,"number":793662760,"probe":0,"purge":{"probe":0,"floor":0}}
b761e20b0656d7e0d34c4dbe60c901d7	table	{"format":1,"table":{"schema":"public","name":"stock"},"shadow":{"schema":"wakeline","name":"wakeline_shadow_stock_4f80605d"},"subscriptions":["both"],"is_unfinished":false,"is_created":false,"is_related":true,"epoch":0,"has_joined":true,"start":"25304408","merged":{},"purges":{}}
b1e3799b4986a02e0bda8b8be3ab7f22	direction	{"format":1,"direction":"both.back","applied":"26","seen":"26","probe":0}
\.
COPY wakeline.wakeline_quarantine (subscription, number, format, target_table, row_key, error, committed_at, transaction_id, layout, old_row, new_row) FROM stdin;
inward	0	1	public.items	id=4	duplicate key value violates unique constraint "refusal" (Key (amount)=(10) already exists)	2027-01-04 22:21:04.693+00	0	0724255c	\N	\\x000000090100000000000000040000000803726566757365640000000901000000000000000a
\.
COPY wakeline.wakeline_shadow_stock_4f80605d (k1, version, origin, replaced_version, replaced_origin, generation_version, generation_origin, transaction_id, written_at, deleted, resolved, c1, message) FROM stdin;
1	1799101264713000	1485289071	0	0	0	0	0	1799101264713000	0	0	\N	\N
3	1799101266210156	793662760	0	0	0	0	815	1799101266210156	1	0	10	\N
\.
SELECT pg_catalog.setval('public.items_id_seq', 3, true);
SELECT pg_catalog.setval('wakeline.floor', 0, false);
ALTER TABLE ONLY public.items
    ADD CONSTRAINT items_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.kinds
    ADD CONSTRAINT kinds_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.stock
    ADD CONSTRAINT stock_pkey PRIMARY KEY (id);
ALTER TABLE ONLY wakeline.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (subscription);
ALTER TABLE ONLY wakeline.tables
    ADD CONSTRAINT tables_pkey PRIMARY KEY (subscription, target_table);
ALTER TABLE ONLY wakeline.wakeline_conflict
    ADD CONSTRAINT wakeline_conflict_pkey PRIMARY KEY (id);
ALTER TABLE ONLY wakeline.wakeline_mesh
    ADD CONSTRAINT wakeline_mesh_pkey PRIMARY KEY (id);
ALTER TABLE ONLY wakeline.wakeline_quarantine
    ADD CONSTRAINT wakeline_quarantine_pkey PRIMARY KEY (subscription, number);
ALTER TABLE ONLY wakeline.wakeline_shadow_stock_4f80605d
    ADD CONSTRAINT wakeline_shadow_stock_4f80605d_pkey PRIMARY KEY (k1);
CREATE UNIQUE INDEX refusal ON public.items USING btree (amount);
CREATE INDEX wakeline_shadow_stock_4f80605d_deleted_idx ON wakeline.wakeline_shadow_stock_4f80605d USING btree (deleted) WHERE (deleted = 1);
CREATE TRIGGER _wakeline_no_truncate BEFORE TRUNCATE ON public.stock FOR EACH STATEMENT EXECUTE FUNCTION wakeline.wakeline_shadow_stock_4f80605d();
ALTER TABLE public.stock ENABLE ALWAYS TRIGGER _wakeline_no_truncate;
CREATE TRIGGER _wakeline_shadow AFTER INSERT OR DELETE OR UPDATE ON public.stock FOR EACH ROW EXECUTE FUNCTION wakeline.wakeline_shadow_stock_4f80605d();
ALTER TABLE public.stock ENABLE ALWAYS TRIGGER _wakeline_shadow;
CREATE PUBLICATION wakeline_server_3dc7796e WITH (publish = 'insert, update, delete, truncate', publish_generated_columns = stored);
ALTER PUBLICATION wakeline_server_3dc7796e ADD TABLE ONLY public.kinds;
ALTER PUBLICATION wakeline_server_3dc7796e ADD TABLE ONLY public.stock;
ALTER PUBLICATION wakeline_server_3dc7796e ADD TABLE ONLY wakeline.wakeline_mesh;
ALTER PUBLICATION wakeline_server_3dc7796e ADD TABLE ONLY wakeline.wakeline_shadow_stock_4f80605d;
