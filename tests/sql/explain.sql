CREATE TABLE t (id INT PRIMARY KEY, v INT);
CREATE STREAM s ON TABLE t;
EXPLAIN STREAM s;
--> public.s | stream | public.t | NULL | NULL | 0 | 0 | 0 | 0 | 0 | local
EXPLAIN INSERT INTO t VALUES (1, 1);
--> (none)
SELECT count(*) FROM t;
--> 0
EXPLAIN DROP TABLE t;
--! unsupported: a statement that reads rows
EXPLAIN ANALYZE SELECT 1;
--! unsupported: runs nothing
EXPLAIN STREAM t;
--! not_found: Stream public.t
EXPLAIN INSERT INTO t SELECT 1, 1 FROM icewake.changes('beginning');
--! unsupported: EXPLAIN of the change feed
