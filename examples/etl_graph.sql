-- Extract, transform and load as three tasks. Only the root has a schedule, and it runs only when there is new data.

CREATE TABLE raw.events (payload VARIANT);
CREATE TABLE staging.extracted (payload VARIANT);
CREATE TABLE staging.lines (sku VARCHAR, quantity INT, revenue NUMBER(12, 2));
CREATE TABLE mart.sales (sku VARCHAR PRIMARY KEY, quantity INT, revenue NUMBER(12, 2));

-- A stream between each two steps hands every row on exactly once, also when a step fails and is run again later.
CREATE STREAM new_events ON TABLE raw.events APPEND_ONLY = TRUE;
CREATE STREAM new_orders ON TABLE staging.extracted APPEND_ONLY = TRUE;
CREATE STREAM new_lines ON TABLE staging.lines APPEND_ONLY = TRUE;

CREATE TASK extract_orders SCHEDULE = '1 MINUTE' WHEN SYSTEM$STREAM_HAS_DATA('new_events') AS
  INSERT INTO staging.extracted SELECT payload FROM new_events WHERE payload:type::string = 'order';

CREATE TASK transform_orders AFTER extract_orders AS
  INSERT INTO staging.lines
  SELECT upper(item.value:sku::string), item.value:quantity::int, item.value:quantity::int * item.value:price::number(12, 2)
  FROM new_orders, LATERAL FLATTEN(INPUT => payload:items) item;

CREATE TASK load_sales AFTER transform_orders AS
  MERGE INTO mart.sales t
  USING (SELECT sku, sum(quantity) AS quantity, sum(revenue) AS revenue FROM new_lines GROUP BY sku) s ON t.sku = s.sku
  WHEN MATCHED THEN UPDATE SET quantity = t.quantity + s.quantity, revenue = t.revenue + s.revenue
  WHEN NOT MATCHED THEN INSERT VALUES (s.sku, s.quantity, s.revenue);

SELECT SYSTEM$TASK_DEPENDENTS_ENABLE('extract_orders');

INSERT INTO raw.events VALUES
  ('{"type": "order", "items": [{"sku": "tea", "quantity": 2, "price": 4.50}, {"sku": "mug", "quantity": 1, "price": 9}]}'),
  ('{"type": "page_view"}');
EXECUTE TASK extract_orders;

INSERT INTO raw.events VALUES ('{"type": "order", "items": [{"sku": "Tea", "quantity": 1, "price": 4.50}]}');
EXECUTE TASK extract_orders;

SELECT * FROM mart.sales ORDER BY sku;
--> MUG | 1 | 9.00
--> TEA | 3 | 13.50
