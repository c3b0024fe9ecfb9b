apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: homeward
spec:
  groups:
    - name: homeward
      rules:
        - alert: HomewardHasNoLeader
          expr: absent(homeward_leader == 1)
          for: 2m
          labels: {severity: critical}
          annotations: {summary: "No replica holds the Lease, so a revert would not be applied."}
        - alert: HomewardCannotReadGit
          expr: time() - homeward_git_last_success_timestamp_seconds > 600
          for: 1m
          labels: {severity: critical}
          annotations: {summary: "Git cannot be read, or its head is not signed, so a revert would not be applied."}
        - alert: HomewardStateIsDamaged
          expr: homeward_state_damaged == 1
          for: 1m
          labels: {severity: critical}
          annotations: {summary: "{{ $labels.part }} is missing or damaged on the hub, so a revert may not be applied."}
        - alert: HomewardRepairedItsState
          expr: increase(homeward_state_repairs_total[1h]) > 0
          labels: {severity: warning}
          annotations: {summary: "Something deleted or changed Homeward's state on the hub. It has been put back."}
        - alert: HomewardPlanFailed
          expr: homeward_plan_phase{phase=~"Failed|RolledBack"} == 1
          labels: {severity: critical}
          annotations: {summary: "{{ $labels.plan }} is {{ $labels.phase }}. `homeward status` says why."}
        - alert: HomewardPlanNeedsAPerson
          expr: homeward_plan_phase{phase=~"Held|Blocked|Invalid"} == 1
          for: 15m
          labels: {severity: warning}
          annotations: {summary: "{{ $labels.plan }} is {{ $labels.phase }}. `homeward status` says what would release it."}
        - alert: HomewardPlanIsSlow
          expr: homeward_plan_phase{phase=~"Progressing|Reverting"} == 1
          for: 30m
          labels: {severity: warning}
          annotations: {summary: "{{ $labels.plan }} has been {{ $labels.phase }} for half an hour."}
        - alert: HomewardClusterIsUnreachable
          expr: homeward_cluster_unreachable == 1
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "A plan needs {{ $labels.cluster }}, which cannot be read."}
