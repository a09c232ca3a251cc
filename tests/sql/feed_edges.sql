CREATE TABLE a (id INT PRIMARY KEY);
CREATE TABLE b (id INT);
SELECT icewake.feed_create('f', tables => 'a, b');
INSERT INTO a VALUES (1), (2);

-- A statement that fails takes no page.
SELECT icewake.feed_ack('f', vkey) FROM icewake.feed_poll('f');
--! sql: Add ack => FALSE
SELECT icewake.feed_drop('f') WHERE FALSE;
--! sql: gives 0 rows
CREATE VIEW page AS SELECT key FROM icewake.feed_poll('f', 1);
DESCRIBE VIEW page;
SELECT * FROM page;
--> {"id":1}
SELECT * FROM icewake.scd2_changes('a', 'beginning', until => (SELECT min(vkey) FROM icewake.changes('beginning')));
--! sql: in the middle of a commit

-- A tag at a vkey is before the tables that came after the vkey.
CREATE TABLE c AS SELECT 1 AS id;
SELECT icewake.tag('x', at => (SELECT max(vkey) FROM icewake.changes('beginning', tables => 'a')));
SELECT tbl FROM icewake.changes('tag:x');
--> public.c

-- A named table that is dropped leaves, and one that takes its name is noticed.
DROP TABLE b;
SELECT * FROM page;
--> {"id":2}
CREATE TABLE b (id INT);
SELECT * FROM page;
--! stale_stream: dropped and created anew
SELECT * FROM icewake.changes('tag:x');
--! stale_stream: dropped and created anew
DROP TABLE a;
SELECT icewake.feed_seek('f', 'now');
DROP TABLE b;
SELECT * FROM page;
--! not_found: Table public.a

-- A column that is added and used as the key does not make an insert a reload.
SELECT icewake.feed_create('g', key => 'id');
CREATE TABLE d AS SELECT 1 AS v;
ALTER TABLE d ADD COLUMN id INT;
INSERT INTO d VALUES (2, 2);
SELECT op, key FROM icewake.feed_poll('g', ack => FALSE);
--> insert | NULL
--> insert | {"id":2}

-- A table is left out of a feed only once a page is taken into it, and a feed that names it has it.
INSERT INTO d SELECT 0, 0 FROM icewake.feed_poll('g', ack => FALSE);
INSERT INTO c SELECT 0 FROM icewake.feed_poll('g', 1);
SELECT icewake.feed_create('h', since => vkey, tables => 'c') FROM icewake.feed_poll('g', ack => FALSE);
SELECT count(*) FROM icewake.feed_poll('h');
--> 2

-- Two polls in one body take two pages.
SELECT icewake.feed_seek('h', 'beginning');
CREATE TABLE log (n INT);
CREATE TASK twice AS BEGIN
  INSERT INTO log SELECT new:id::int FROM icewake.feed_poll('h', 1, images => TRUE);
  INSERT INTO log SELECT new:id::int FROM icewake.feed_poll('h', 1, images => TRUE);
END;
EXECUTE TASK twice;
SELECT n FROM log ORDER BY n;
--> 0
--> 1
