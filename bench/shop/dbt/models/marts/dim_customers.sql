select 1 as id from {{ ref('stg_customers') }} a, (select pg_sleep(0.3)) s
