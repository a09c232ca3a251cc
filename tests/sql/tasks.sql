CREATE TABLE etl.log (step VARCHAR);
CREATE STREAM etl.s ON TABLE etl.log;
CREATE TASK etl.root WAREHOUSE = 'Big' SCHEDULE = '1 hour' WHEN SYSTEM$STREAM_HAS_DATA('s') AS INSERT INTO log VALUES ('root');
CREATE TASK etl.a AFTER root AS INSERT INTO log VALUES ('a');
CREATE TASK etl.b AFTER root AS BEGIN INSERT INTO log VALUES ('b1'); INSERT INTO log SELECT CASE WHEN TRUE THEN 'b2' END; END;
CREATE TASK etl.last AFTER a, etl.b AS INSERT INTO log SELECT 'last after ' || count(*) FROM log;
CREATE TASK etl.closed AFTER root WHEN NOT SYSTEM$STREAM_HAS_DATA('s') AS INSERT INTO log VALUES ('never');
CREATE TASK etl.below AFTER closed AS INSERT INTO log VALUES ('never');
CREATE TASK etl.off AFTER root AS INSERT INTO log VALUES ('never');
ALTER TASK etl.off SUSPEND;
EXECUTE TASK etl.root;
SELECT * FROM etl.log ORDER BY 1;
--> a
--> b1
--> b2
--> last after 4
--> root
SELECT name, state, error_code, rows_written, scheduled_from FROM task_runs ORDER BY name;
--> a | SUCCEEDED | NULL | 1 | EXECUTE_TASK
--> b | SUCCEEDED | NULL | 2 | EXECUTE_TASK
--> below | SKIPPED | upstream_skipped | 0 | EXECUTE_TASK
--> closed | SKIPPED | condition | 0 | EXECUTE_TASK
--> last | SUCCEEDED | NULL | 1 | EXECUTE_TASK
--> off | SKIPPED | suspended | 0 | EXECUTE_TASK
--> root | SUCCEEDED | NULL | 1 | EXECUTE_TASK
SELECT h.warehouse FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(TASK_NAME => 'ROOT',
  SCHEDULED_TIME_RANGE_START => DATEADD('hour', -1, CURRENT_TIMESTAMP()), RESULT_LIMIT => 5)) h;
--> big

-- Names are resolved when the task runs, and a failure stops what is below it.
CREATE TASK broken AS INSERT INTO missing VALUES (1);
CREATE TASK after_broken AFTER broken AS SELECT 1;
EXECUTE TASK broken;
--! task_failed: public.missing does not exist
SELECT name, error_code FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY(ERROR_ONLY => TRUE));
--> broken | not_found
SELECT state, error_code, error_message FROM task_runs WHERE name = 'after_broken';
--> SKIPPED | upstream_failed | It comes after public.broken, which failed.

CREATE TASK etl.twice AS BEGIN
  INSERT INTO log VALUES ('never');
  INSERT INTO log SELECT step FROM s;
  DELETE FROM log WHERE step IN (SELECT step FROM s);
END;
EXECUTE TASK etl.twice;
--! task_failed: consumes stream etl.s twice
CREATE TASK etl.fresh AS BEGIN CREATE STREAM own ON TABLE log; CONSUME STREAM own; CONSUME STREAM OWN; END;
EXECUTE TASK etl.fresh;
--! task_failed: consumes stream etl.own twice
SELECT count(*) FROM etl.log;
--> 5

CREATE OR REPLACE TASK etl.root AFTER last AS SELECT 1;
--! sql: etl.root -> etl.a -> etl.last -> etl.root
CREATE TASK x AFTER etl.a, broken AS SELECT 1;
--! sql: two graphs
CREATE TASK x AFTER nobody AS SELECT 1;
--! not_found: public.nobody
CREATE TASK x SCHEDULE = '1 MINUTE' AFTER broken AS SELECT 1;
--! sql: SCHEDULE or AFTER
CREATE TASK x SCHEDULE = 'often' AS SELECT 1;
--! sql: is not a schedule
CREATE TASK x SCHEDULE = '0 SECONDS' AS SELECT 1;
--! limit: from 1 second
CREATE TASK x SCHEDULE = 'USING CRON * * * * *' AS SELECT 1;
--! sql: five fields and a time zone
CREATE TASK x SCHEDULE = 'USING CRON 0 25 * * * UTC' AS SELECT 1;
--! sql: bad hour
CREATE TASK x SCHEDULE = 'USING CRON 0 0 * * * ../etc' AS SELECT 1;
--! sql: not a time zone
CREATE TASK x ERROR_INTEGRATION = y AS SELECT 1;
--! unsupported: ERROR_INTEGRATION
CREATE TASK x TASK_AUTO_RETRY_ATTEMPTS = 31 AS SELECT 1;
--! limit: from 0 to 30
CREATE TASK x WHEN (SELECT count(*) FROM etl.log) > 0 AS SELECT 1;
--! unsupported: WHEN cannot hold
CREATE TASK x AS SELEKT 1;
--! sql: found 'SELEKT'
CREATE TASK broken AS SELECT 1;
--! already_exists: public.broken
CREATE TASK IF NOT EXISTS broken AS SELECT 1;
ALTER TASK broken RESUME;
--! sql: neither SCHEDULE nor AFTER
DROP TASK broken;
DROP TASK IF EXISTS broken;
EXECUTE TASK broken;
--! not_found: public.broken
