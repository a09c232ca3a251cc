"""Look at what changed in a table, and acknowledge it only once it has been handled."""

import tempfile

import icewake

with tempfile.TemporaryDirectory() as home, icewake.connect(home) as session:
    session.sql("""
        CREATE TABLE customers (id INT PRIMARY KEY, plan VARCHAR);
        INSERT INTO customers VALUES (1, 'free'), (2, 'free');
        CREATE STREAM customer_changes ON TABLE customers;

        UPDATE customers SET plan = 'pro' WHERE id = 1;
        DELETE FROM customers WHERE id = 2;
        INSERT INTO customers VALUES (3, 'free');
    """)

    # A query is a preview, and can be repeated.
    preview = "SELECT METADATA$ACTION, id, plan, METADATA$ISUPDATE FROM customer_changes ORDER BY id, METADATA$ACTION"
    for action, number, plan, is_update in session.sql(preview):
        print(f"{action} {number} {plan}{' (half of an update)' if is_update else ''}")

    # A batch is acknowledged when its block ends cleanly, so a failure loses nothing.
    try:
        with session.consume("customer_changes"):
            raise ConnectionError
    except ConnectionError:
        print(f"After a failure: {len(session.sql(preview).fetchall())} pending")

    with session.consume("customer_changes") as batch:
        print(f"Handled {batch.to_arrow().num_rows}")
    print(f"After success: {len(session.sql(preview).fetchall())} pending")
