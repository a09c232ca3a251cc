{{ config(materialized='table', primary_key='id') }}

select customers.id, customers.plan, plans.monthly_fee + coalesce(spending.spent, 0) as total
from {{ ref('current_customers') }} as customers
join {{ ref('plans') }} as plans on plans.plan = customers.plan
left join {{ ref('spending') }} as spending on spending.customer_id = customers.id
