# One slot. The urgent report passes its priority up to what it needs, so all three go before the chores.
scenario: priority
limit: 1
tasks:
  - {name: tidy_logs, shell: sleep 8, priority: 1}
  - {name: archive, shell: sleep 8}
  - {name: fetch, shell: sleep 4}
  - {name: clean, shell: sleep 4, after: [fetch]}
  - {name: urgent_report, shell: sleep 4, after: [clean], priority: 10}
