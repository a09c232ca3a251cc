CREATE TABLE Sales.Orders (Id INT, "Mixed Case" VARCHAR, "select" INT, at INT);
INSERT INTO SALES.ORDERS VALUES (1, 'a', 2, 3);
SELECT ID, "Mixed Case", "select", orders.at, sales.orders.id, icewake.sales.orders.id FROM icewake.sales."orders";
--> 1 | a | 2 | 3 | 1 | 1
SELECT * FROM sales."Orders";
--! not_found: sales."Orders" does not exist
SELECT "ID" FROM sales.orders;
--! sql: a quoted name is exact
SELECT * FROM orders;
--! not_found: public.orders
USE SCHEMA sales;
SELECT count(*), current_schema() FROM orders;
--> 1 | sales
USE SCHEMA nowhere;
--! not_found: Schema nowhere

-- Two candidates that differ only in case.
CREATE TABLE "Orders" (a INT, "A" INT);
SELECT * FROM orders;
--! sql: both "Orders" and "orders"
INSERT INTO "Orders" ("A", "a") VALUES (2, 1);
SELECT "a", "A", * FROM "Orders" WHERE "A" = 2;
--> 1 | 2 | 1 | 2
SELECT a FROM "Orders";
--! sql: both "A" and "a"
UPDATE "Orders" SET "A" = "a" + 10;
SELECT * FROM "Orders";
--> 1 | 11
DROP TABLE "Orders";

-- A WITH name hides a table only where it is in scope.
WITH orders AS (SELECT id + 1 AS id FROM orders) SELECT id FROM orders;
--> 2
SELECT (WITH orders AS (SELECT 7 AS id) SELECT id FROM orders), id FROM orders;
--> 7 | 1
WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 3) SELECT sum(i) FROM n;
--> 6

-- Names never become paths, and text stays text.
CREATE TABLE "../escape" (a INT);
--! sql: becomes a path
CREATE TABLE "a/b".t (a INT);
--! sql: becomes a path
CREATE TABLE "it's ""odd"" ü" ("a.b" INT, "x"" --" VARCHAR) PARTITION BY ("x"" --");
INSERT INTO "it's ""odd"" ü" VALUES (1, '../../x''; DROP TABLE orders; --');
SELECT "a.b", "x"" --" FROM "it's ""odd"" ü" WHERE "a.b" = 1 AND "x"" --" > '.';
--> 1 | ../../x'; DROP TABLE orders; --

CREATE SCHEMA empty;
CREATE SCHEMA empty;
--! already_exists: Schema empty
CREATE SCHEMA IF NOT EXISTS empty;
SHOW SCHEMAS LIKE '%E%';
--> empty
--> sales
DROP SCHEMA sales;
--! sql: still holds
DROP SCHEMA empty;
DROP SCHEMA IF EXISTS empty;
