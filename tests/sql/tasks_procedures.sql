CREATE TABLE etl.log (n INT, note VARCHAR, v VARIANT);
CREATE STREAM etl.s ON TABLE etl.log;
CREATE PROCEDURE etl.add(n INT, Note VARCHAR, a VARIANT) RETURNS VARCHAR LANGUAGE SQL AS $$
BEGIN
  INSERT INTO log SELECT :n * 2, :NOTE || ':n', :a;
  RETURN (SELECT max(v:a::int) + :n FROM log WHERE n=:n * 2);
  INSERT INTO log (note) VALUES ('never');
END;
$$;
CALL etl.add(-2, 'it''s; --', {'a': 5, 'b': [1, 2]});
--> 3
CALL etl.add((SELECT count(*) FROM etl.log), NULL, NULL);
--> NULL
SELECT n, note FROM etl.log;
--> -4 | it's; --:n
--> 2 | NULL
CREATE PROCEDURE twice() AS BEGIN CALL etl.add(5, 'a', 1); CALL etl.add('6', 'b', 1); END;
CREATE TASK k AS CALL twice();
EXECUTE TASK k;
SELECT rows_written FROM task_runs;
--> 2
BEGIN DELETE FROM etl.log WHERE n < 10; RETURN (SELECT sum(n) FROM etl.log); END;
--> 22

CREATE PROCEDURE etl.drain() AS 'CONSUME STREAM s';
BEGIN TRUNCATE etl.log; CALL etl.drain(); CALL etl.drain(); END;
--! sql: consumes stream etl.s twice
SELECT count(*) FROM etl.s;
--> 2
CALL etl.add(1);
--! sql: takes 3 argument(s)
CALL etl.add('x', '', 1);
--! data: 'x'
CALL nobody();
--! not_found: Procedure public.nobody
CREATE PROCEDURE again() AS $$ CALL again() $$;
CALL again();
--! limit: call itself
CREATE PROCEDURE bad() AS $$ BEGIN SELEKT 1; END $$;
--! sql: In the body of procedure public.bad
CREATE PROCEDURE bad() AS $$ BEGIN BEGIN TRANSACTION; SELECT 1; COMMIT; END $$;
--! unsupported: each statement commits by itself
CREATE PROCEDURE bad() LANGUAGE PYTHON AS 'pass';
--! unsupported: LANGUAGE PYTHON
CREATE PROCEDURE bad() AS $$ BEGIN LET x := 1; END $$;
--! unsupported: LET
RETURN 1;
--! sql: only between BEGIN and END
DROP PROCEDURE etl.add(INT, VARCHAR, VARIANT);
SHOW PROCEDURES LIKE 'add';
--> (none)
