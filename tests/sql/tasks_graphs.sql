CREATE TABLE log (step VARCHAR);
CREATE TASK root SCHEDULE = '1 HOUR' AS CALL SYSTEM$SET_RETURN_VALUE((SELECT count(*) + 7 FROM log));
CREATE TASK a AFTER root WHEN SYSTEM$GET_PREDECESSOR_RETURN_VALUE() > 5 AS BEGIN
  INSERT INTO log VALUES ('a got ' || SYSTEM$GET_PREDECESSOR_RETURN_VALUE('ROOT'));
  INSERT INTO missing VALUES (1);
  SELECT SYSTEM$SET_RETURN_VALUE('it''s done');
END;
CREATE TASK b AFTER a, root AS INSERT INTO log SELECT SYSTEM$GET_PREDECESSOR_RETURN_VALUE('a');
CREATE TASK fin FINALIZE = root AS INSERT INTO log SELECT 'final after ' || count(*) FROM log;
EXECUTE TASK root RETRY LAST;
--! sql: nothing to retry
EXECUTE TASK root;
--! task_failed: public.missing

-- The retry skips the root, and the statement of a that was committed.
CREATE TABLE missing (n INT);
EXECUTE TASK root RETRY LAST;
SELECT * FROM log;
--> a got 7
--> final after 1
--> it's done
--> final after 3
SELECT name, state, attempt_number, return_value FROM task_runs ORDER BY name, completed_time;
--> a | FAILED | 1 | NULL
--> a | SUCCEEDED | 2 | it's done
--> b | SKIPPED | 1 | NULL
--> b | SUCCEEDED | 1 | NULL
--> fin | SUCCEEDED | 1 | NULL
--> fin | SUCCEEDED | 1 | NULL
--> root | SUCCEEDED | 1 | 7
EXECUTE TASK root RETRY LAST;
--! sql: nothing to retry
CALL SYSTEM$SET_RETURN_VALUE('x');
--! sql: only inside a task
SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('root');
--> 4 task(s) of the graph of public.root resumed.
SELECT name, scheduled_time > CURRENT_TIMESTAMP FROM TABLE(INFORMATION_SCHEMA.TASK_HISTORY()) WHERE state = 'SCHEDULED';
--> root | true

CREATE TASK x FINALIZE = root AS SELECT 1;
--! sql: already has a finalizer
CREATE TASK x FINALIZE = a AS SELECT 1;
--! sql: takes the root
CREATE TASK x AFTER fin AS SELECT 1;
--! sql: runs last
CREATE TASK x OVERLAP_POLICY = ALLOW_ALL_OVERLAP AFTER a AS SELECT 1;
--! sql: Only a root
ALTER TASK a ADD AFTER b;
--! sql: would run after itself
ALTER TASK a SET SCHEDULE = '1 MINUTE';
--! sql: SCHEDULE or AFTER
ALTER TASK a REMOVE AFTER b;
--! sql: does not come after

ALTER TASK b REMOVE AFTER a;
ALTER TASK b MODIFY AS BEGIN INSERT INTO log VALUES ('new b'); END;
ALTER TASK a MODIFY WHEN FALSE;
ALTER TASK fin UNSET FINALIZE, COMMENT;
TRUNCATE log;
EXECUTE TASK root;
SELECT * FROM log;
--> new b
ALTER TASK a REMOVE WHEN;
ALTER TASK a MODIFY AS SELECT 1 / 0;
EXECUTE TASK root;
--! task_failed: Division by zero
ALTER TASK a MODIFY AS SELECT 1;
EXECUTE TASK root RETRY LAST;
--! sql: has changed
