select 1 / {{ env_var('DIVISOR','1') }} as id from {{ ref('fct_orders') }} a, (select pg_sleep(0.3)) s
