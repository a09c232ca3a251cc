-- The tables that an application would be writing to.
CREATE TABLE raw.customers (id INT PRIMARY KEY, name VARCHAR, plan VARCHAR);
CREATE TABLE raw.orders (id INT PRIMARY KEY, customer_id INT, amount NUMBER(10, 2), placed_at TIMESTAMP);
INSERT INTO raw.customers VALUES (1, 'Ada', 'free'), (2, 'Grace', 'pro');
INSERT INTO raw.orders VALUES (1, 1, 20.00, '2026-01-05 09:00'), (2, 2, 35.50, '2026-01-05 10:00');
