# Run a range of dates: tasker run multiday --from 2026-03-01 --to 2026-03-03
# Extracts run side by side, balances go date by date, and a statement waits until the dates before are done.
scenario: multiday
tasks:
  - {name: extract, shell: sleep 3}
  - {name: carry_balances, shell: sleep 6, after: [extract], multiday: in_order}
  - {name: statement, shell: sleep 3, after: [carry_balances], multiday: fully_processed}
  - name: flaky_upload
    after: [extract]
    shell: |
      [ "$TASKER_TRY" -gt 1 ] && exit
      echo "backoff 5" > "$TASKER_REPORT"
      echo "HTTP 429: try again in 5 s"; exit 1
