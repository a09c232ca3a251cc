-- Every version of every customer, however many came between two builds.
{{ config(materialized='feed_snapshot') }}

select * from {{ source('raw', 'customers') }}
