CREATE TABLE sales.orders (id INT PRIMARY KEY, status VARCHAR);
INSERT INTO sales.orders VALUES (1, 'new'), (2, 'new'), (10, 'new');
SELECT icewake.tag('Loaded');
--> Tag loaded set.
SELECT icewake.feed_create('etl', since => 'now', tables => 'sales.*');
--> Feed etl created.
UPDATE sales.orders SET status = 'paid' WHERE id > 1;
DELETE FROM sales.orders WHERE id = 1;
CREATE TABLE sales.notes AS SELECT 'hello' AS body, PARSE_JSON('{"a": [1]}') AS extra;
INSERT INTO sales.orders VALUES (3, 'new');
OPTIMIZE sales.orders;
TRUNCATE sales.orders;

SELECT tbl, key, op, old, new, vlsn FROM icewake.changes(since => 'tag:loaded', images => TRUE);
--> sales.orders | {"id":2} | update | {"id":2,"status":"new"} | {"id":2,"status":"paid"} | 2
--> sales.orders | {"id":10} | update | {"id":10,"status":"new"} | {"id":10,"status":"paid"} | 2
--> sales.orders | {"id":1} | delete | {"id":1,"status":"new"} | NULL | 3
--> sales.notes | NULL | insert | NULL | {"body":"hello","extra":{"a":[1]}} | 1
--> sales.orders | {"id":3} | insert | NULL | {"id":3,"status":"new"} | 4
--> sales.orders | NULL | truncate | NULL | NULL | 6
SELECT key:id::int, new FROM TABLE(icewake.changes('beginning', until => 'tag:loaded', tables => '*, !sales.n*')) c;
--> 1 | NULL
--> 2 | NULL
--> 10 | NULL
SELECT new:extra.a[0]::int, key FROM icewake.changes('beginning', tables => 'SALES.NOTES', images => TRUE, key => 'Body');
--> 1 | {"body":"hello"}
SELECT count(*) FROM icewake.changes(since => DATEADD('DAY', -1, CURRENT_TIMESTAMP)) WHERE role = CURRENT_USER();
--> 9
SELECT op FROM icewake.changes(since => (SELECT max(vkey) FROM icewake.changes('beginning') WHERE op = 'insert'));
--> truncate
SELECT count(*) FROM icewake.changes('now', until => 'tag:loaded');
--> 0

-- A page comes again until it is acknowledged.
SELECT key FROM icewake.feed_poll('etl', 1, ack => FALSE);
--> {"id":2}
SELECT icewake.feed_ack('etl', max(vkey)) FROM icewake.feed_poll('etl', 1, ack => FALSE);
--> Feed etl acknowledged.
SELECT key FROM icewake.feed_poll('ETL', 2);
--> {"id":10}
--> {"id":1}
SELECT icewake.feed_ack('etl', (SELECT min(vkey) FROM icewake.changes('tag:loaded')));
--> Feed etl is there already.
SELECT 1 / 0 FROM icewake.feed_poll('etl');
--! data: ivision by zero

-- A feed leaves out the table that it is polled into.
CREATE TABLE sales.log AS SELECT tbl, op FROM icewake.feed_poll('etl', 2);
CREATE TASK drain AS INSERT INTO sales.log SELECT tbl, op FROM icewake.feed_poll('etl');
EXECUTE TASK drain;
EXECUTE TASK drain;
SELECT * FROM sales.log ORDER BY 1, 2;
--> sales.notes | insert
--> sales.orders | insert
--> sales.orders | truncate
SELECT * FROM icewake.feed_poll('etl');
--> (none)
CALL icewake.feed_seek('etl', 'beginning', tables => 'sales.notes');
SELECT * FROM icewake.feed_poll('etl') a, icewake.feed_poll('etl') b;
--! sql: polls feed etl twice
SELECT tbl FROM icewake.feed_poll('etl');
--> sales.notes

-- Expiry spares what a feed or a tag has yet to read. Lost history is an error.
ALTER TABLE sales.orders EXPIRE SNAPSHOTS RETAIN LAST 1;
--> 0 | 5 | 0
SELECT icewake.tag_drop('loaded');
ALTER TABLE sales.orders EXPIRE SNAPSHOTS RETAIN LAST 1;
SELECT * FROM icewake.changes('2020-01-01');
--! not_found: has expired
DROP TABLE sales.notes;
CREATE TABLE sales.notes AS SELECT 'again' AS body;
SELECT * FROM icewake.feed_poll('etl');
--! stale_stream: icewake.feed_seek('etl', 'now', tables => 'sales.notes')
SELECT icewake.feed_seek('etl', 'now', tables => 'sales.notes');
SELECT * FROM icewake.feed_poll('etl');
--> (none)

SELECT icewake.feed_create('etl');
--! already_exists: replace => TRUE
SELECT icewake.feed_create('etl', if_not_exists => TRUE);
--> Feed etl already exists, and is left as it is.
SELECT icewake.feed_create('../x');
--! sql: cannot name a feed
SELECT icewake.feed_create('f', tables => 'sales.absent');
--! not_found: Table sales.absent
SELECT icewake.feed_create('f', tables => 'sales..x');
--! sql: no list of tables
SELECT icewake.feed_create('f', key => 'nothing');
--! sql: has the column(s) nothing
SELECT icewake.feed_create('f', colour => 'red');
--! sql: takes each of NAME, SINCE
SELECT icewake.feed_resolve('etl', TRUE);
--! sql: not in doubt
SELECT icewake.feed_ack('etl', '00000000000000101.abcdefghij');
--! sql: is not a whole vkey
SELECT icewake.feed_ack('etl', (SELECT '1' || substr(max(vkey), 2) FROM icewake.changes('beginning')));
--! sql: is not a whole vkey
SELECT icewake.feed_drop('etl'), 1;
--! sql: must be all that its statement selects
SELECT icewake.feed_poll('etl');
--! sql: go after FROM
SELECT * FROM icewake.changes();
--! sql: needs SINCE
SELECT * FROM icewake.changes('yesterday');
--! sql: is not a point in the feed
SELECT * FROM icewake.changes('2999-01-01');
--! sql: has not come yet
SELECT * FROM icewake.changes('tag:loaded');
--! not_found: There is no tag 'loaded'
SELECT * FROM icewake.changes('snapshot:1');
--! not_found: has the snapshot 1
SELECT * FROM icewake.feed_poll('etl', 0);
--! limit: A page must have 1 to
SELECT icewake.feed_drop('etl');
SELECT icewake.feed_drop('etl', if_exists => TRUE);
--> Feed etl does not exist, so nothing was dropped.
SELECT * FROM icewake.feed_poll('etl');
--! not_found: SHOW FEEDS
SHOW FEEDS;
--> (none)
SHOW TAGS;
--> (none)
