# Example alert rules for Prometheus. docs/monitoring.md explains the metrics.
# They expect the scrape job to be called wakeline. Fit the thresholds to your own limits.
groups:
  - name: wakeline
    rules:
      - alert: WakelineDown
        expr: up{job="wakeline"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Wakeline at {{ $labels.instance }} does not answer, and its sources keep their changes meanwhile."

      - alert: WakelineHangs
        expr: timestamp(wakeline_report_time_seconds) - wakeline_report_time_seconds > 120
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Wakeline at {{ $labels.instance }} has stopped reporting. See its log and its state folder's disk."

      - alert: WakelineNoLeader
        expr: max by (job) (wakeline_state{state="running"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No Wakeline process is running its flows. See the log."

      - alert: WakelineFlowFailed
        expr: wakeline_flow_state{state=~"failed|detached"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Flow {{ $labels.flow }} is {{ $labels.state }}. `wakeline status` has the cause and the fix."

      - alert: WakelineFlowError
        expr: wakeline_flow_error == 1 unless ignoring (state) wakeline_flow_state{state=~"failed|detached"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Flow {{ $labels.flow }} keeps showing an error. `wakeline status` has the cause and the fix."

      - alert: WakelineCaptureError
        expr: wakeline_source_error == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The capture of {{ $labels.source }} does not work. `wakeline status` has the cause and the fix."

      # A flow that fails again and again shows no error in between.
      - alert: WakelineKeepsFailing
        expr: increase(wakeline_flow_errors_total[10m]) > 0 or increase(wakeline_source_errors_total[10m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.flow }}{{ $labels.source }} meets one error after another. See the log."

      # Also a flow that is stuck as it starts, or has stopped. The states that are left out have rules of their own, or deliver nothing.
      - alert: WakelineLagging
        expr: >
          wakeline_flow_lag_seconds > 60
          unless ignoring (state) wakeline_flow_state{state=~"copying|paused|cutover|standby|failed|detached"} == 1
          unless ignoring (kind, source, target) wakeline_flow_info{kind="condense"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Flow {{ $labels.flow }} is {{ $value | humanizeDuration }} behind."

      # A condense job is behind until its next file switch. This is four times the default file_switch.
      - alert: WakelineFilesLate
        expr: >
          wakeline_flow_lag_seconds > 2 * 3600
          and ignoring (kind, source, target) wakeline_flow_info{kind="condense"}
          unless ignoring (state) wakeline_flow_state{state=~"copying|paused|standby|failed|detached"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The files of {{ $labels.flow }} are {{ $value | humanizeDuration }} behind."

      # No rows come while a large table gets its indexes.
      - alert: WakelineCopyStalled
        expr: >
          changes(wakeline_flow_copied_rows[10m]) == 0
          and ignoring (state) (wakeline_flow_state{state="copying"} == 1 or wakeline_flow_tables{state="copying"} > 0)
          unless ignoring (state) wakeline_flow_state{state=~"paused|failed|detached"} == 1
        for: 50m
        labels: {severity: warning}
        annotations:
          summary: "The copy of {{ $labels.flow }} has made no progress for an hour. Look for locks on its servers."

      - alert: WakelineStaleTables
        expr: wakeline_flow_tables{state="stale"} > 0 unless ignoring (state) wakeline_flow_tables{state="copying"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} tables of {{ $labels.flow }} need a new copy. `wakeline status` has the cause and the fix."

      - alert: WakelinePausedForLong
        expr: wakeline_flow_state{state="paused"} == 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: "Flow {{ $labels.flow }} is still paused, and the change log keeps its changes."

      # Twice the default source_budget.
      - alert: WakelineSourceHoldsMuch
        expr: wakeline_source_held_bytes > 2 * 1024 ^ 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Source {{ $labels.source }} keeps {{ $value | humanize1024 }}B for Wakeline."

      # Four fifths of the default log_limit.
      - alert: WakelineLogNearlyFull
        expr: wakeline_source_log_bytes > 16 * 1024 ^ 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The change log of {{ $labels.source }} holds {{ $value | humanize1024 }}B. At its limit the slowest flow is detached."

      - alert: WakelineQuarantine
        expr: wakeline_flow_quarantined_changes > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The target of {{ $labels.flow }} lacks {{ $value }} changes. See `wakeline quarantine`."

      - alert: WakelineDrift
        expr: increase(wakeline_flow_drift_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Someone else has changed the target of {{ $labels.flow }}. Run `wakeline verify`."

      - alert: WakelineCollisions
        expr: increase(wakeline_flow_collisions_total[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: "Writes have collided in {{ $labels.flow }}. See `wakeline conflicts`."
