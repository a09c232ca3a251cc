sources:
  - name: raw
    tables:
      - name: customers
      - name: orders
      - name: new_orders
        description: A stream of the orders that order_log has yet to take.

models:
  - name: order_log
    columns:
      - name: id
        data_tests: [unique, not_null]
  - name: customer_history
    columns:
      - name: dbt_scd_id
        data_tests: [unique]
  - name: revenue
    columns:
      - name: plan
        data_tests:
          - relationships:
              arguments: { to: ref('plans'), field: plan }
