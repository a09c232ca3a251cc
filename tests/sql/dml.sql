CREATE TABLE t (id INT, n NUMBER(5, 2), s VARCHAR(5), d DATE, v VARIANT, o OBJECT(a INT));
INSERT INTO t (id, s) VALUES (1, 'a'), (2, 'b'), (9007199254740993, DEFAULT);
--> 3
INSERT INTO t (id, n, d) VALUES ('4', 1.005, '2026-01-31'), (4.5::FLOAT, 2, '2026-02-01'::TIMESTAMP);
SELECT id, n, d FROM t WHERE id > 2 ORDER BY id;
--> 4 | 1.01 | 2026-01-31
--> 5 | 2.00 | 2026-02-01
--> 9007199254740993 | NULL | NULL
INSERT INTO t (id) VALUES ('x');
--! data: column id
INSERT INTO t (id) VALUES (1), ('x');
--! data: column id
INSERT INTO t (id) SELECT 9223372036854775808;
--! data: column id
INSERT INTO t (n) VALUES (1000);
--! data: column n
INSERT INTO t (s) VALUES ('toolong');
--! data: column s
INSERT INTO t (d) VALUES ('2026-02-30');
--! data: column d
INSERT INTO t (v) VALUES ('{not json');
--! data: column v
INSERT INTO t (o) SELECT {'a': 1, 'b': 2};
--! data: no field b
UPDATE t SET d = 'soon' WHERE id = 1;
--! data: column d
INSERT INTO t VALUES (1);
--! sql: 1 value(s) are given for 6 column(s)
INSERT INTO t (id, nope) VALUES (1, 2);
--! sql: no column nope
INSERT INTO t (id) VALUES (1) ON CONFLICT DO NOTHING;
--! unsupported: CONFLICT
INSERT OVERWRITE INTO t (id, s) SELECT id, s FROM t WHERE id < 3;
--> 2

-- A subquery on the target sees the table as it was.
INSERT INTO t (id) SELECT max(id) + 1 FROM t WHERE NOT EXISTS (SELECT 1 FROM t WHERE id = 3);
WITH more AS (SELECT 4 AS id) INSERT INTO t (id) SELECT id FROM more;
UPDATE t tgt SET tgt.n = tgt.id * 2, v = parse_json('{"a":"x"}'), o = {'a': id} WHERE id IN (1, 3);
--> 2 | 0
UPDATE t SET s = v:a WHERE id = 3;
SELECT id, n, s, v:a::string, o.a FROM t ORDER BY id;
--> 1 | 2.00 | a | x | 1
--> 2 | NULL | b | NULL | NULL
--> 3 | 6.00 | x | x | 3
--> 4 | NULL | NULL | NULL | NULL
UPDATE t SET s = 'z' WHERE s = NULL;
--> 0 | 0
UPDATE t SET o.a = 1;
--! sql: whole column
CREATE TABLE u AS SELECT column1 AS id, column2 AS s FROM VALUES (1, 'u'), (2, 'v'), (2, 'v');
UPDATE t SET s = u.s FROM u WHERE t.id = u.id;
--> 2 | 1
DELETE FROM t USING u WHERE t.id = u.id AND u.s = 'v';
--> 1
DELETE FROM t WHERE id = (SELECT max(id) FROM t);
--> 1
SELECT id, s FROM t ORDER BY id;
--> 1 | u
--> 3 | x
DELETE FROM t;
--> 2

-- An update moves a row to its new partition.
CREATE TABLE p (id INT, region VARCHAR) PARTITION BY (region);
INSERT INTO p VALUES (1, 'north'), (2, 'north'), (3, NULL);
UPDATE p SET region = 'south' WHERE id = 2;
SELECT id FROM p WHERE region = 'south';
--> 2
SELECT id FROM p WHERE region IS NULL;
--> 3

UPDATE p SET id = 9 WHERE id = 1 WHERE id = 2;
--! sql: WHERE twice
UPDATE p SET id = max(id);
--! sql: Put it in a subquery
UPDATE p SET id = id WHERE region IS DISTINCT FROM 'a' AND region IS NOT DISTINCT FROM 'north';
--> 1 | 0
INSERT INTO p PARTITION (region = 'x') VALUES (5, 'a');
--! unsupported: PARTITION
WITH p AS (SELECT 1 AS id) DELETE FROM p WHERE id IN (SELECT id FROM p);
--> 1
CREATE TABLE b (x BINARY, c CHAR, f FLOAT);
INSERT INTO b VALUES ('ABCD', 'y', -1.5e3);
INSERT INTO b VALUES ('AB', NULL, 1), (X'CD', NULL, 1 + 0.5);
SELECT * FROM b ORDER BY f;
--> ABCD | y | -1500.0
--> AB | NULL | 1.0
--> CD | NULL | 1.5
INSERT INTO b (c) VALUES ('no');
--! data: column c
