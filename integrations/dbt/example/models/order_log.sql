-- Each order once, as it was placed. A rebuild could not bring back what the stream has already given.
{{ config(materialized='incremental', full_refresh=false, partition_by='month(placed_at)') }}

select id, customer_id, amount, placed_at from {{ source('raw', 'new_orders') }}
