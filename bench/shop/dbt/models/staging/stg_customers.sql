select 1 as id from  (select pg_sleep(0.3)) s
