CREATE TABLE shop.t (id INT, v VARIANT);
INSERT INTO shop.t VALUES (1, {'a': 'x'}), (2, NULL);
CREATE STREAM shop.s ON TABLE shop.t SHOW_INITIAL_ROWS = TRUE;
CREATE VIEW shop.plain AS SELECT id, v:a::string AS a, id + 1 FROM t;
CREATE VIEW shop.named (n) COMMENT = 'ids' AS SELECT id FROM plain WHERE id > 1;
CREATE VIEW shop.fresh AS SELECT id, SYSTEM$STREAM_HAS_DATA('s') AS pending FROM s;

-- Neither the reader's schema nor its WITH names reach inside.
CREATE TABLE t (id INT);
WITH plain AS (SELECT 9 AS id) SELECT shop.named.n, p.a, p."id + 1" FROM shop.named JOIN shop.plain p ON p.id = 1;
--> 2 | x | 2
SELECT * FROM shop.fresh ORDER BY id;
--> 1 | true
--> 2 | true
MERGE INTO t USING shop.fresh ON t.id = fresh.id WHEN NOT MATCHED THEN INSERT VALUES (id);
--> 2
SELECT count(*) FROM shop.s;
--> 0
DELETE FROM t USING shop.named WHERE id = n;
--> 1
CREATE TABLE copy AS SELECT * FROM shop.named;
SELECT n FROM copy;
--> 2

CREATE VIEW bad AS SELECT nope FROM t;
--! sql: Column nope
CREATE VIEW bad (a, b) AS SELECT id FROM t;
--! sql: 2 column(s) are listed
CREATE VIEW t AS SELECT 1;
--! already_exists: already named
CREATE VIEW shop.named AS SELECT 1;
--! already_exists: View shop.named
CREATE TABLE shop.named (a INT);
--! already_exists: A view is already named
INSERT INTO shop.named VALUES (1);
--! sql: is a view
SELECT * FROM shop.named AT(OFFSET => -1);
--! sql: is a view
CREATE OR REPLACE VIEW shop.plain AS SELECT n AS id FROM named;
--! sql: shop.plain -> shop.named -> shop.plain
CREATE VIEW shop.past AS SELECT count(*) AS n FROM t AT(STREAM => 's');
SELECT n FROM shop.past;
--> 2
BEGIN CREATE VIEW v AS SELECT id FROM shop.s; INSERT INTO t SELECT id FROM v; INSERT INTO t SELECT id FROM v; END;
--! sql: consumes stream shop.s twice
DROP VIEW shop.plain;
DROP VIEW IF EXISTS shop.plain;
SELECT * FROM shop.named;
--! not_found: shop.plain
SHOW VIEWS LIKE 'pl%' IN SCHEMA shop;
--> (none)

CREATE VIEW described (n, v, gap) AS SELECT 1, PARSE_JSON('{}'), 'x';
DESCRIBE VIEW described;
--> n | BIGINT
--> v | VARIANT
--> gap | VARCHAR
DESC described;
--> n | BIGINT
--> v | VARIANT
--> gap | VARCHAR
DESCRIBE PROCEDURE absent(INT);
--! not_found: Procedure
