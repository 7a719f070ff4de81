# 24 shards behind a limit of 4, and then a tail. It takes about 24 minutes.
scenario: churn_scores
limit: 4
groups:
  model: {after: [features]}
tasks:
  - {name: snapshot, shell: sleep 90}
  - {name: features_01, shell: sleep 90, after: [snapshot], group: features}
  - {name: features_02, shell: sleep 108, after: [snapshot], group: features}
  - {name: features_03, shell: sleep 126, after: [snapshot], group: features}
  - {name: features_04, shell: sleep 72, after: [snapshot], group: features}
  - {name: features_05, shell: sleep 90, after: [snapshot], group: features}
  - {name: features_06, shell: sleep 108, after: [snapshot], group: features}
  - {name: features_07, shell: sleep 126, after: [snapshot], group: features}
  - {name: features_08, shell: sleep 72, after: [snapshot], group: features}
  - {name: features_09, shell: sleep 90, after: [snapshot], group: features}
  - {name: features_10, shell: sleep 108, after: [snapshot], group: features}
  - {name: features_11, shell: sleep 126, after: [snapshot], group: features}
  - {name: features_12, shell: sleep 72, after: [snapshot], group: features}
  - {name: features_13, shell: sleep 90, after: [snapshot], group: features}
  - {name: features_14, shell: sleep 108, after: [snapshot], group: features}
  - {name: features_15, shell: sleep 126, after: [snapshot], group: features}
  - {name: features_16, shell: sleep 72, after: [snapshot], group: features}
  - {name: features_17, shell: sleep 90, after: [snapshot], group: features}
  - {name: features_18, shell: sleep 108, after: [snapshot], group: features}
  - {name: features_19, shell: sleep 126, after: [snapshot], group: features}
  - {name: features_20, shell: sleep 72, after: [snapshot], group: features}
  - {name: features_21, shell: sleep 90, after: [snapshot], group: features}
  - {name: features_22, shell: sleep 108, after: [snapshot], group: features}
  - {name: features_23, shell: sleep 126, after: [snapshot], group: features}
  - {name: features_24, shell: sleep 72, after: [snapshot], group: features}
  - name: train_model
    group: model
    backoff_seconds: 120
    shell: for epoch in $(seq 54); do sleep 10; echo "Epoch $epoch of 54"; done
  - {name: score_customers, shell: sleep 180, after: [train_model]}
  - {name: publish_scores, shell: sleep 60, after: [score_customers]}
milestones:
  - {name: Scores published, tasks: [publish_scores], deadline: +28m}
