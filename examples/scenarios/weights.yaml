# A load of 4. Once the heavy task is ready, the light ones may not take the room that comes free.
# The backup and the vacuum weigh nothing, and never run at once.
scenario: weights
load: 4
tasks:
  - {name: plan, shell: sleep 2}
  - {name: rebuild_index, shell: sleep 10, after: [plan], weight: 4, priority: 5}
  - {name: backup, shell: sleep 12, weight: 0, exclusive: [vacuum]}
  - {name: vacuum, shell: sleep 5, weight: 0}
  - {name: export_1, shell: sleep 6}
  - {name: export_2, shell: sleep 9}
  - {name: export_3, shell: sleep 12}
  - {name: export_4, shell: sleep 6}
  - {name: export_5, shell: sleep 6}
