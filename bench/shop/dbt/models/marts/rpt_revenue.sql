select 1 as id from {{ ref('fct_margin') }} a, {{ ref('dim_customers') }} b, (select pg_sleep(0.6)) s
