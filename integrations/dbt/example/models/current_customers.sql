select id, name, plan
from {{ ref('customer_history') }}
where dbt_valid_to is null and dbt_is_deleted = 'False'
