select 1 as id from {{ ref('stg_orders') }} a, {{ ref('stg_payments') }} b, (select pg_sleep({{ env_var('FCT_SECONDS', '1') }})) s
