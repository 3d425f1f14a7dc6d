-- Stands in for Db2's log and IBM's Capture, in PostgreSQL. Triggers write the log, in which commits
-- are numbered in their true order. Each call of db2.capture() works it off, and prunes all that it may.
CREATE TABLE ASN.IBMSNAP_SIGNAL (
  SIGNAL_TIME timestamp NOT NULL DEFAULT now(), SIGNAL_TYPE varchar(30) NOT NULL, SIGNAL_SUBTYPE varchar(30),
  SIGNAL_INPUT_IN varchar(500), SIGNAL_STATE char(1) NOT NULL, SIGNAL_LSN bytea);
CREATE SCHEMA db2;
CREATE SEQUENCE db2.lsn START 250;
CREATE TABLE db2.log (intent bigint DEFAULT nextval('db2.lsn'), xid xid8 DEFAULT pg_current_xact_id(), name text, old jsonb, new jsonb);
CREATE TABLE db2.commits (xid xid8 PRIMARY KEY, lsn bigint, at timestamp);
CREATE FUNCTION db2.bytes(lsn bigint) RETURNS bytea LANGUAGE sql AS $$
  SELECT decode(CASE COMPATIBILITY WHEN '0801' THEN '0000' ELSE '0000000000000000' END, 'hex') || int8send(lsn)
  FROM ASN.IBMSNAP_CAPPARMS $$;
CREATE FUNCTION db2.write() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  INSERT INTO db2.log (name, old, new) VALUES (upper(TG_TABLE_NAME), to_jsonb(OLD), to_jsonb(NEW));
  PERFORM nextval('db2.lsn');
  RETURN NULL;
  END $$;
CREATE FUNCTION db2.commit() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  PERFORM pg_advisory_xact_lock(1);
  INSERT INTO db2.commits VALUES (NEW.xid, nextval('db2.lsn'), clock_timestamp() AT TIME ZONE 'UTC') ON CONFLICT DO NOTHING;
  RETURN NULL;
  END $$;
CREATE CONSTRAINT TRIGGER commits AFTER INSERT ON db2.log INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION db2.commit();
CREATE TRIGGER logged AFTER INSERT ON ASN.IBMSNAP_SIGNAL FOR EACH ROW EXECUTE FUNCTION db2.write();
CREATE FUNCTION db2.store(cd text, lsn bigint, intent bigint, operation text, image jsonb, before jsonb) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
  EXECUTE format('INSERT INTO %1$s SELECT * FROM jsonb_populate_record(NULL::%1$s, $1)', cd) USING image
    || coalesce((SELECT jsonb_object_agg('x' || key, value) FROM jsonb_each(before)), '{}')
    || jsonb_build_object('ibmsnap_commitseq', db2.bytes(lsn), 'ibmsnap_intentseq', db2.bytes(intent), 'ibmsnap_operation', operation);
  END $$;
CREATE FUNCTION db2.capture() RETURNS void LANGUAGE plpgsql AS $$ DECLARE
  last bigint := (SELECT max(lsn) FROM db2.commits); entry record; registration record; cd text; safe bytea;
  BEGIN
  FOR entry IN SELECT * FROM db2.log JOIN db2.commits USING (xid) WHERE lsn <= last ORDER BY lsn, intent LOOP
    IF entry.name = 'IBMSNAP_SIGNAL' THEN
      UPDATE ASN.IBMSNAP_SIGNAL SET SIGNAL_LSN = db2.bytes(entry.lsn), SIGNAL_STATE = CASE SIGNAL_TYPE WHEN 'USER' THEN 'R' ELSE 'C' END
        WHERE SIGNAL_STATE = 'P' AND SIGNAL_INPUT_IN = entry.new ->> 'signal_input_in';
      CONTINUE WHEN entry.new ->> 'signal_type' <> 'CMD' OR entry.new ->> 'signal_subtype' <> 'CAPSTART';
      UPDATE ASN.IBMSNAP_PRUNCNTL SET SYNCHPOINT = db2.bytes(entry.lsn)
        WHERE MAP_ID = entry.new ->> 'signal_input_in' AND SYNCHPOINT = db2.bytes(0) RETURNING * INTO registration;
      UPDATE ASN.IBMSNAP_REGISTER SET STATE = 'A', CD_OLD_SYNCHPOINT = db2.bytes(entry.lsn)
        WHERE STATE = 'I' AND (SOURCE_OWNER, SOURCE_TABLE) = (registration.source_owner, registration.source_table);
      CONTINUE;
    END IF;
    SELECT * INTO registration FROM ASN.IBMSNAP_REGISTER WHERE SOURCE_TABLE = entry.name AND STATE = 'A';
    CONTINUE WHEN NOT FOUND;
    cd := registration.cd_owner || '.' || registration.cd_table;
    INSERT INTO ASN.IBMSNAP_UOW VALUES (int8send(entry.lsn), db2.bytes(entry.lsn), entry.at, '', 'APP') ON CONFLICT DO NOTHING;
    IF entry.old IS NOT NULL AND entry.new IS NOT NULL AND registration.chg_upd_to_del_ins = 'N' THEN
      PERFORM db2.store(cd, entry.lsn, entry.intent, 'U', entry.new, entry.old);
    ELSE
      PERFORM db2.store(cd, entry.lsn, entry.intent, 'D', entry.old, entry.old) WHERE entry.old IS NOT NULL;
      PERFORM db2.store(cd, entry.lsn, entry.intent + 1, 'I', entry.new, NULL) WHERE entry.new IS NOT NULL;
    END IF;
  END LOOP;
  WITH done AS (DELETE FROM db2.commits WHERE lsn <= last RETURNING xid) DELETE FROM db2.log WHERE xid IN (TABLE done);
  UPDATE ASN.IBMSNAP_REGISTER SET SYNCHPOINT = db2.bytes(last), SYNCHTIME = now() AT TIME ZONE 'UTC'
    WHERE GLOBAL_RECORD = 'Y' AND last IS NOT NULL;
  FOR registration IN SELECT * FROM ASN.IBMSNAP_REGISTER WHERE STATE = 'A' LOOP
    SELECT s.SYNCHPOINT INTO safe FROM ASN.IBMSNAP_PRUNE_SET s JOIN ASN.IBMSNAP_PRUNCNTL c USING (TARGET_SERVER, APPLY_QUAL, SET_NAME)
      WHERE c.SOURCE_TABLE = registration.source_table AND c.SYNCHPOINT IS NOT NULL ORDER BY 1 LIMIT 1;
    EXECUTE format('DELETE FROM %s.%s WHERE $1 IS NULL OR IBMSNAP_COMMITSEQ <= $1', registration.cd_owner, registration.cd_table) USING safe;
  END LOOP;
  END $$;
