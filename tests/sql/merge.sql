CREATE TABLE mart.totals (id INT, n INT);
CREATE TABLE sales.totals (id INT, n INT, op VARCHAR);
INSERT INTO mart.totals VALUES (1, 10), (2, 20), (3, 30), (NULL, 0);
INSERT INTO sales.totals VALUES (1, 1, 'add'), (2, 0, 'drop'), (3, 5, 'set'), (4, 4, 'add'), (5, 5, 'skip'), (NULL, 7, 'add');
MERGE INTO mart.totals USING sales.totals src ON mart.totals.id = src.id
  WHEN MATCHED AND src.op = 'drop' THEN DELETE
  WHEN MATCHED AND op = 'add' THEN UPDATE SET n = mart.totals.n + src.n
  WHEN MATCHED THEN UPDATE SET totals.n = 100 / src.n
  WHEN NOT MATCHED AND op = 'add' THEN INSERT (id, n) VALUES (id, n);
--> 2 | 2 | 1
SELECT * FROM mart.totals ORDER BY id, n;
--> 1 | 11
--> 3 | 20
--> 4 | 4
--> NULL | 0
--> NULL | 7

-- Both tables have one name, and neither has an alias.
MERGE INTO mart.totals USING sales.totals ON mart.totals.id = sales.totals.id
  WHEN NOT MATCHED AND id = 5 THEN INSERT VALUES (id, sales.totals.n);
--> 1

-- Several source rows for one target row.
MERGE INTO mart.totals t USING (SELECT * FROM VALUES (1, 1), (1, 2), (9, 9)) s ON t.id = s.column1
  WHEN MATCHED THEN UPDATE SET n = column2 WHEN NOT MATCHED THEN INSERT (id) VALUES (column1);
--! data: several source rows would change the row (id = 1, n = 11)
MERGE INTO mart.totals t USING (SELECT * FROM VALUES (1, 1), (1, 2)) s ON t.id = s.column1
  WHEN MATCHED AND column2 = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET n = 0;
--! data: several source rows
SELECT count(*), sum(n) FROM mart.totals;
--> 6 | 47
MERGE INTO mart.totals t USING (SELECT * FROM VALUES (1, 1), (1, 2)) s ON t.id = s.column1
  WHEN MATCHED AND column2 = 2 THEN UPDATE SET n = column2;
--> 1
MERGE INTO mart.totals t USING (VALUES (3), (3)) s (id) ON t.id = s.id WHEN MATCHED THEN DELETE;
--> 1
MERGE INTO mart.totals t USING (SELECT 4 AS id, 44 AS n UNION ALL SELECT 6, 66) s ON t.id = s.id AND t.n >= 0
  WHEN MATCHED THEN UPDATE ALL BY NAME WHEN NOT MATCHED THEN INSERT ALL BY NAME;
--> 1 | 1
SELECT * FROM mart.totals WHERE id IS NOT NULL ORDER BY id;
--> 1 | 2
--> 4 | 44
--> 5 | 5
--> 6 | 66
MERGE INTO mart.totals t USING sales.totals s ON t.id = s.id WHEN NOT MATCHED THEN INSERT (id) VALUES (t.id);
--! sql: there is no target row
MERGE INTO mart.totals t USING sales.totals s ON t.id = s.id WHEN NOT MATCHED BY SOURCE THEN DELETE;
--! unsupported: NOT MATCHED BY SOURCE
MERGE INTO mart.totals t USING sales.totals s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = s.op;
--! data: column n

-- A source does not see the target's columns, so its own aliases keep their meaning.
CREATE TABLE scoped AS SELECT 1 AS id, 100 AS n;
MERGE INTO scoped t USING (SELECT 1 AS id, 2 AS n QUALIFY row_number() OVER () = 1 AND n < 50) s ON t.id = s.id
  WHEN MATCHED THEN UPDATE SET n = s.n + 100 WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.n);
--> 0 | 1
UPDATE scoped SET n = s.n + 100 FROM (SELECT 3 AS n QUALIFY row_number() OVER () = 1 AND n < 50) s;
--> 1 | 0
MERGE INTO scoped t USING (SELECT n AS m) s ON t.n = s.m WHEN MATCHED THEN DELETE;
--! sql: Column n does not exist
WITH RECURSIVE up AS (SELECT 1 AS k UNION ALL SELECT k + 1 FROM up WHERE k < 3)
DELETE FROM scoped USING (SELECT k AS n FROM up QUALIFY row_number() OVER () = 1 AND n < 50) s;
--> 1
