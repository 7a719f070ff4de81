# Makes up a day's orders, loads them into PostgreSQL, and sums them up. It works in the schema tasker_example.
#   export EXAMPLE_DWH_URL=postgresql://user@host/database
scenario: shop_orders
schedule: "*/10 * * * *"
limit: 4
groups:
  extract: {}
  load: {after: [extract]}
connections:
  example_dwh: {limit: 2, url_env: EXAMPLE_DWH_URL}
tasks:
  - name: create_tables
    connection: example_dwh
    sql: |
      set client_min_messages = warning;
      select pg_advisory_xact_lock(hashtext('tasker_example'));
      create schema if not exists tasker_example;
      create table if not exists tasker_example.orders (day date, id integer, product text, amount numeric);
      create table if not exists tasker_example.sales (day date, product text, orders integer, amount numeric);
  - name: extract_orders
    group: extract
    python: shop_jobs:extract_orders
  - name: check_file
    group: extract
    after: [extract_orders]
    shell: |
      rows=$(wc -l < "${TMPDIR:-/tmp}/tasker-example-orders-$TASKER_RUN_ID.csv")
      echo "$rows rows for $TASKER_DATE"
      [ "$rows" -gt 15000 ] || echo "warning Only $rows orders" > "$TASKER_REPORT"
  - name: load_orders
    group: load
    connection: example_dwh
    after: [create_tables]
    python: shop_jobs:load_orders
    exclusive: [analyze_orders, sum_sales]
    timeout_seconds: 120
  - name: analyze_orders
    connection: example_dwh
    after: [load_orders]
    sql: analyze tasker_example.orders
  - name: sum_sales
    connection: example_dwh
    after: [load_orders]
    priority: 10
    sql:
      - begin
      - select pg_advisory_xact_lock(hashtext('tasker_example.sales'))
      - delete from tasker_example.sales where day = %(date)s
      - insert into tasker_example.sales
        select day, product, count(*), sum(amount) from tasker_example.orders where day = %(date)s group by 1, 2
      - commit
milestones:
  - {name: Sales summed, tasks: [sum_sales], deadline: +5m}
