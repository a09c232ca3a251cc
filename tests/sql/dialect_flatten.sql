CREATE TABLE t (id INT, v VARIANT, l ARRAY(INT), csv VARCHAR);
INSERT INTO t SELECT 1,
  parse_json('{"items": [{"sku": "a", "n": 2, "tags": ["x", "y"]}, {"sku": "b", "n": 3, "tags": []}]}'), [7, 8], 'p,q';
INSERT INTO t SELECT 2, parse_json('{"items": []}'), [], NULL;
SELECT id, f.index, f.value:sku::string, f.value:n::int * 2 FROM t, LATERAL FLATTEN(INPUT => v:items) f ORDER BY 2;
--> 1 | 0 | a | 4
--> 1 | 1 | b | 6
SELECT * FROM TABLE(FLATTEN(INPUT => parse_json('[1, null, "x"]'))) ORDER BY index;
--> 1 | NULL | [0] | 0 | 1 | [1,null,"x"]
--> 1 | NULL | [1] | 1 | null | [1,null,"x"]
--> 1 | NULL | [2] | 2 | "x" | [1,null,"x"]
SELECT key, path, index, value FROM TABLE(FLATTEN(parse_json('{"a": 1, "b c": [7]}'))) ORDER BY 1;
--> a | a | NULL | 1
--> b c | ['b c'] | NULL | [7]
SELECT path, value, this FROM TABLE(FLATTEN(INPUT => parse_json('{"a": {"B": [7]}}'), PATH => 'a.B'));
--> a.B[0] | 7 | [7]
SELECT count(*) FROM TABLE(FLATTEN(INPUT => parse_json('3')));
--> 0

-- OUTER keeps a row that has nothing to expand.
SELECT id, f.index, f.value:sku FROM t, LATERAL FLATTEN(INPUT => v, PATH => 'items', OUTER => TRUE) f ORDER BY 1, 2;
--> 1 | 0 | "a"
--> 1 | 1 | "b"
--> 2 | NULL | NULL
SELECT id, f.value FROM t LEFT JOIN LATERAL FLATTEN(l) f ON TRUE ORDER BY 1, 2;
--> 1 | 7
--> 1 | 8
--> 2 | NULL
SELECT count(*), count(value) FROM t, TABLE(FLATTEN(v:missing, OUTER => TRUE, RECURSIVE => TRUE));
--> 2 | 0

-- RECURSIVE and MODE.
CREATE VIEW doc AS SELECT parse_json('{"a": 1, "b": [7, {"z": 8}], "c": {"d e": "X"}}') AS j;
SELECT key, path, index, value, this FROM doc, LATERAL FLATTEN(j, RECURSIVE => TRUE)
  WHERE path LIKE 'b[%' OR key = 'd e' ORDER BY path;
--> NULL | b[0] | 0 | 7 | [7,{"z":8}]
--> NULL | b[1] | 1 | {"z":8} | [7,{"z":8}]
--> z | b[1].z | NULL | 8 | {"z":8}
--> d e | c['d e'] | NULL | "X" | {"d e":"X"}
SELECT listagg(path, ' ') WITHIN GROUP (ORDER BY path) FROM doc,
  LATERAL FLATTEN(j, RECURSIVE => TRUE, MODE => 'OBJECT');
--> a b c c['d e']
SELECT count(*) FROM doc, LATERAL FLATTEN(j, MODE => 'array');
--> 0

-- Chains, typed arrays and text.
SELECT i.value:sku::string, g.value::string FROM t, LATERAL FLATTEN(v:items) i,
  LATERAL FLATTEN(i.value:tags, OUTER => TRUE) g ORDER BY 1, 2;
--> a | x
--> a | y
--> b | NULL
SELECT sum(value), max(index) FROM t CROSS JOIN LATERAL FLATTEN(l);
--> 15 | 1
SELECT value, upper(value) FROM t, LATERAL FLATTEN(split(csv, ',')) WHERE value = 'q';
--> "q" | Q
SELECT s.index, s.value FROM t, LATERAL SPLIT_TO_TABLE(csv, ',') s ORDER BY 1;
--> 1 | p
--> 2 | q
SELECT * FROM TABLE(STRTOK_SPLIT_TO_TABLE('a  b')) ORDER BY index;
--> 1 | 1 | a
--> 1 | 2 | b
SELECT x FROM t, LATERAL FLATTEN(l) f (s, k, p, i, x, th) WHERE i = 1;
--> 8
SELECT id FROM t WHERE EXISTS (SELECT 1 FROM TABLE(FLATTEN(v:items)) WHERE value:n > 2);
--> 1
SELECT f.value FROM TABLE(FLATTEN((SELECT array_agg(id) FROM t))) f JOIN t ON t.id = f.value AND csv IS NULL;
--> 2

-- SEQ tells equal input rows apart.
SELECT count(DISTINCT seq), count(*) FROM (SELECT l FROM t UNION ALL SELECT l FROM t), LATERAL FLATTEN(l);
--> 2 | 4
SELECT count(DISTINCT a.seq), count(DISTINCT b.seq), count(*) FROM t, LATERAL FLATTEN(l) a, LATERAL FLATTEN(l) b;
--> 1 | 2 | 4
SELECT * FROM (SELECT l FROM t WHERE id = 1) x, LATERAL FLATTEN(x.l) WHERE index = 0;
--> [7, 8] | 1 | NULL | [0] | 0 | 7 | [7, 8]
SELECT x.*, f.seq FROM (SELECT l FROM t WHERE id = 1) x, LATERAL FLATTEN(x.l) f WHERE index = 0;
--> [7, 8] | 1

-- From a stream, into a table.
CREATE STREAM changes ON TABLE t SHOW_INITIAL_ROWS = TRUE;
CREATE TABLE stock (sku VARCHAR, n INT, tags VARIANT);
MERGE INTO stock USING (SELECT value:sku AS sku, value FROM changes, LATERAL FLATTEN(v:items)) s ON stock.sku = s.sku
  WHEN NOT MATCHED THEN INSERT VALUES (sku, value:n, value:tags);
--> 2
UPDATE stock SET n = n + f.value:n FROM t, LATERAL FLATTEN(t.v:items) f WHERE f.value:sku = sku;
--> 2 | 0
DELETE FROM stock WHERE sku IN (SELECT value FROM TABLE(FLATTEN(['b'])));
--> 1
SELECT *, (SELECT count(*) FROM changes) FROM stock;
--> a | 4 | ["x","y"] | 0
SELECT * FROM t, LATERAL FLATTEN(csv);
--! sql: Use PARSE_JSON or SPLIT
SELECT * FROM t, LATERAL FLATTEN(INPUT => v, DEPTH => 2);
--! sql: FLATTEN takes INPUT
SELECT * FROM t, LATERAL FLATTEN(v, OUTER => id);
--! unsupported: TRUE or FALSE
SELECT flatten(v) FROM t;
--! unsupported: FLATTEN stands in FROM
SELECT * FROM t, LATERAL FLATTEN((SELECT 1 FROM read_text('nothing')));
--! unsupported: cannot be read here
