scenario: billing
schedule: "30 2 * * *"
timezone: Europe/London
limit: 3
groups:
  fetch: {limit: 2}
connections:
  ledger: {load: 8, url_env: LEDGER_URL}
tasks:
  - {name: fetch_usage, group: fetch, shell: 'echo "fetched $TASKER_DATE: 1 204 řádků"'}
  - name: rate
    after: [fetch_usage]
    priority: 5
    backoff_seconds: 0
    shell: '[ "$TASKER_TRY" = 2 ] || { echo "deadlock detected" >&2; exit 1; }'
  - name: post_invoices
    after: [rate]
    connection: ledger
    weight: 3
    retry_limit: 1
    timeout_seconds: 900
    shell: |
      case "$TASKER_ITERATION" in
        failing) echo "the ledger is closed"; exit 3 ;;
        slow) echo "posting"; sleep 20 ;;
      esac
milestones:
  - {name: Invoices posted, tasks: [post_invoices], deadline: "07:00"}
