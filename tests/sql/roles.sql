CREATE TABLE shop.t (id INT);
CREATE ROLE Etl COMMENT = 'loads';
CREATE ROLE etl;
--! already_exists: Role etl already exists
CREATE ROLE IF NOT EXISTS reader;
--> Role reader already exists, and is left as it is.
GRANT ALL PRIVILEGES ON FUTURE TABLES IN SCHEMA shop TO etl;
--> Role etl now has SELECT, INSERT, UPDATE, DELETE, CONSUME, MODIFY on schema shop.
REVOKE INSERT, UPDATE, DELETE, MODIFY ON ALL TABLES IN SCHEMA SHOP FROM ROLE ETL;
REVOKE CONSUME ON shop.t FROM etl;
GRANT USAGE ON WAREHOUSE Big TO ROLE etl;
SHOW GRANTS TO ROLE etl;
--> etl | SELECT | SCHEMA | shop | true
--> etl | CONSUME | SCHEMA | shop | true
--> etl | CONSUME | TABLE | shop.t | false
--> etl | USAGE | WAREHOUSE | big | true
REVOKE USAGE ON WAREHOUSE big FROM ROLE reader;
SHOW GRANTS ON WAREHOUSE big;
--> admin | USAGE | WAREHOUSE | big | true
--> etl | USAGE | WAREHOUSE | big | true
--> writer | USAGE | WAREHOUSE | big | true

-- A misspelt name must not seem to work, and the rules on a dropped table can still be cleared.
REVOKE SELECT ON TABLE shop.tt FROM ROLE reader;
--! not_found: Table shop.tt does not exist
GRANT SELECT ON SCHEMA shops TO ROLE etl;
--! not_found: Schema shops does not exist
GRANT SELECT ON SCHEMA shop TO ROLE elt;
--! not_found: Role elt does not exist
GRANT UPDATE ON TABLE shop.t TO ROLE etl;
DROP TABLE shop.t;
REVOKE UPDATE ON TABLE shop.t FROM ROLE etl;
--> Role etl no longer has UPDATE on table shop.t.

GRANT SELECT ON WAREHOUSE big TO ROLE etl;
--! sql: These can: USAGE
GRANT SELECT ON STREAM s TO ROLE etl;
--! unsupported: Give SELECT or CONSUME on the table behind it
GRANT CREATE TABLE ON SCHEMA shop TO ROLE etl;
--! unsupported: Write CREATE
GRANT ROLE etl TO ROLE writer;
--! unsupported: Each token has one role
GRANT SELECT ON SCHEMA shop TO ROLE etl WITH GRANT OPTION;
--! unsupported: WITH GRANT OPTION
REVOKE ALL ON ACCOUNT FROM ROLE admin;
--! sql: always has every right
DROP ROLE writer;
--! sql: built in
DROP ROLE etl;
DROP ROLE IF EXISTS etl;
--> Role etl does not exist, so nothing was dropped.
