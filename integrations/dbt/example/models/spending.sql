{{ config(materialized='ephemeral') }}

select customer_id, sum(amount) as spent from {{ ref('order_log') }} group by customer_id
