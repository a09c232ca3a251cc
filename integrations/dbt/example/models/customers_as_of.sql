-- The customers as they stood at a moment: dbt build --vars '{as_of: "2026-01-31 23:59:59"}'
{{ config(materialized='table') }}

select *
from {{ source('raw', 'customers').render() }} at(timestamp => '{{ var("as_of", run_started_at) }}'::timestamp_tz)
