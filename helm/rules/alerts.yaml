# Prometheus alert rules for tidegate. They cover every region that the Prometheus scrapes, so load them once.
# Every daemon of a region exports the same figures, which is why each rule takes their `max`.
groups:
  - name: tidegate-daemons
    rules:
      # A region whose daemons are all gone has no series left, so it is remembered for a day.
      - alert: TidegateNoLeader
        expr: |-
          (
            group by (region) (min_over_time(tidegate_dry_run[1d]) == 0)
            unless on (region) tidegate_leader == 1
          )
          or absent_over_time(tidegate_dry_run[1d])
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'No leader is reporting in {{ or $labels.region "any region" }}, so no size changes.'
          runbook_url: docs/runbooks.md#tidegatenoleader

      - alert: TidegateTwoLeaders
        expr: sum by (region) (tidegate_leader) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} daemons lead in {{ $labels.region }}."
          runbook_url: docs/runbooks.md#tidegatetwoleaders

      - alert: TidegatePlanStale
        expr: group by (region) (tidegate_plan_current == 0 and tidegate_leader == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The leader in {{ $labels.region }} publishes no plan, so no size changes.
          runbook_url: docs/runbooks.md#tidegateplanstale

      - alert: TidegateDaemonDown
        expr: |-
          group by (region, job, instance) (max_over_time(tidegate_leader[1d]))
          and on (job, instance) up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The daemon at {{ $labels.instance }} cannot be scraped.
          runbook_url: docs/runbooks.md#tidegatedaemondown

      - alert: TidegateStateUnusable
        expr: |-
          max by (region, code) (
            tidegate_alerts{code=~"sizes_held|unknown_format|invalid_thresholds|invalid_overrides|unreadable_report"}
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A daemon in {{ $labels.region }} cannot use its stored state: {{ $labels.code }}."
          runbook_url: docs/runbooks.md#tidegatestateunusable

      - alert: TidegateConfigNotApplied
        expr: |-
          max by (region, code) (
            tidegate_alerts{code=~"invalid_config|config_differs|restart_needed|thresholds_not_applied|second_consul"}
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "What runs in {{ $labels.region }} is not what its config says: {{ $labels.code }}."
          runbook_url: docs/runbooks.md#tidegateconfignotapplied

  - name: tidegate-capacity
    rules:
      - alert: TidegateLate
        expr: max by (region, virtual_cluster) (tidegate_delay_seconds > tidegate_max_delay_seconds)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.virtual_cluster }} is past its goal, with a delay of {{ $value | humanizeDuration }}."
          runbook_url: docs/runbooks.md#tidegatelate

      # Burn rates, for a goal of 99% within the delay over 30 days: 0.01 is the share that may be late.
      # Only the leader counts events, so these take the `sum`.
      - alert: TidegateLateBurnFast
        expr: |-
          sum by (region, virtual_cluster) (rate(tidegate_late_events_total[1h]))
            / sum by (region, virtual_cluster) (
              rate(tidegate_handled_events_total[1h]) - rate(tidegate_unjudged_events_total[1h])
            ) > 14.4 * 0.01
          and
          sum by (region, virtual_cluster) (rate(tidegate_late_events_total[5m]))
            / sum by (region, virtual_cluster) (
              rate(tidegate_handled_events_total[5m]) - rate(tidegate_unjudged_events_total[5m])
            ) > 14.4 * 0.01
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.virtual_cluster }} handled {{ $value | humanizePercentage }} of its events late in the past hour."
          runbook_url: docs/runbooks.md#tidegatelateburnfast

      - alert: TidegateLateBurnSlow
        expr: |-
          sum by (region, virtual_cluster) (rate(tidegate_late_events_total[6h]))
            / sum by (region, virtual_cluster) (
              rate(tidegate_handled_events_total[6h]) - rate(tidegate_unjudged_events_total[6h])
            ) > 3 * 0.01
          and
          sum by (region, virtual_cluster) (rate(tidegate_late_events_total[30m]))
            / sum by (region, virtual_cluster) (
              rate(tidegate_handled_events_total[30m]) - rate(tidegate_unjudged_events_total[30m])
            ) > 3 * 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.virtual_cluster }} handled {{ $value | humanizePercentage }} of its events late in the past 6 hours."
          runbook_url: docs/runbooks.md#tidegatelateburnslow

      - alert: TidegateLagUnknown
        expr: |-
          max by (region, virtual_cluster, code) (
            tidegate_alerts{code=~"unknown_lag|slow_pattern|unreadable_partition|fallback"}
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The lag of {{ $labels.virtual_cluster }} cannot be read: {{ $labels.code }}."
          runbook_url: docs/runbooks.md#tidegatelagunknown

      - alert: TidegateEventsExpiring
        expr: max by (region, virtual_cluster, code) (tidegate_alerts{code=~"retention_risk|data_lost"})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Kafka is dropping events that {{ $labels.virtual_cluster }} has not read: {{ $labels.code }}."
          runbook_url: docs/runbooks.md#tidegateeventsexpiring

      - alert: TidegateAtLimit
        expr: |-
          max by (region, virtual_cluster, code) (
            tidegate_alerts{code=~"max_consumers|max_units|over_budget|too_few_partitions|assignor_limit|no_cpu|pool_full|unschedulable"}
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: 'A limit holds {{ or $labels.virtual_cluster "a pool" }} down: {{ $labels.code }}.'
          runbook_url: docs/runbooks.md#tidegateatlimit

      - alert: TidegateScalingCannotHelp
        expr: |-
          max by (region, virtual_cluster, code) (
            tidegate_alerts{code=~"stuck_partition|open_transaction|hot_partition|no_gain|move_proposed|move_failed"}
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'More capacity would not help {{ or $labels.virtual_cluster "a pool" }}: {{ $labels.code }}.'
          runbook_url: docs/runbooks.md#tidegatescalingcannothelp

      - alert: TidegateConsumersFailing
        expr: |-
          max by (region, virtual_cluster, code) (
            tidegate_alerts{code=~"crashing|roll_stopped|handler_hung|handler_failing|kafka_connection|query_failed|commit_failed"}
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Consumers of {{ $labels.virtual_cluster }} keep failing: {{ $labels.code }}."
          runbook_url: docs/runbooks.md#tidegateconsumersfailing

      - alert: TidegateCannotResize
        expr: |-
          max by (region, virtual_cluster, code) (
            tidegate_alerts{code=~"hpa_conflict|workload_unreadable|resize_failed|cannot_resize"}
            or tidegate_alerts{code=~"hpa_missing|hpa_not_following|rollout_stalled|replicas_reset"}
            or tidegate_alerts{code=~"launch_failed|pool_unreadable|pool_call_failed"}
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Resizing {{ or $labels.virtual_cluster "a pool or a workload" }} fails: {{ $labels.code }}.'
          runbook_url: docs/runbooks.md#tidegatecannotresize

      - alert: TidegateNodesUnwell
        expr: |-
          max by (region, code) (
            tidegate_alerts{code=~"node_silent|node_lost|consul_flapping|node_unhealthy|drain_stuck|replacement_blocked"}
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Nodes in {{ $labels.region }} need a look: {{ $labels.code }}."
          runbook_url: docs/runbooks.md#tidegatenodesunwell

  - name: tidegate-event-flow
    rules:
      - alert: TidegateLedgerDown
        expr: max by (region) (tidegate_ledger_up) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No daemon in {{ $labels.region }} can read the ledger. Without it, no batch commits.
          runbook_url: docs/runbooks.md#tidegateledgerdown

      - alert: TidegateDestinationDown
        expr: max by (region, virtual_cluster) (tidegate_alerts{code="destination_down"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: A destination of {{ $labels.virtual_cluster }} does not answer, so its events are being parked.
          runbook_url: docs/runbooks.md#tidegatedestinationdown

      - alert: TidegateRowsNotWritten
        expr: max by (region, virtual_cluster, code) (tidegate_alerts{code=~"table_rejects|changes_passed_over"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A table of {{ $labels.virtual_cluster }} may have stopped following its source: {{ $labels.code }}."
          runbook_url: docs/runbooks.md#tidegaterowsnotwritten

      - alert: TidegateManyEventsParked
        expr: |-
          max by (region, pipeline) (rate(tidegate_events_parked_total[10m]))
          / (max by (region, pipeline) (rate(tidegate_events_received_total[10m])) > 0)
          > 0.01
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} parks {{ $value | humanizePercentage }} of its events."
          runbook_url: docs/runbooks.md#tidegatemanyeventsparked

      - alert: TidegateParkedEventsForgotten
        expr: max by (region, pipeline) (tidegate_parked_age_seconds) > 3 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Events of {{ $labels.pipeline }} have been parked for more than three days.
          runbook_url: docs/runbooks.md#tidegateparkedeventsforgotten

      - alert: TidegateEventsMissing
        expr: max by (region, code) (tidegate_alerts{code=~"events_missing|rows_vanished|repair_needs_approval"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "The audit in {{ $labels.region }} misses events, and is not putting them back: {{ $labels.code }}."
          runbook_url: docs/runbooks.md#tidegateeventsmissing

      - alert: TidegateAuditBehind
        expr: max by (region, code) (tidegate_alerts{code=~"audit_overdue|audit_incomplete"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Lost events could go unnoticed in {{ $labels.region }}: {{ $labels.code }}."
          runbook_url: docs/runbooks.md#tidegateauditbehind

      - alert: TidegateTracesAtRisk
        expr: max by (region, virtual_cluster, code) (tidegate_alerts{code=~"traces_shed|recorder_unhealthy"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Traces in {{ $labels.region }} are not reaching the storage: {{ $labels.code }}."
          runbook_url: docs/runbooks.md#tidegatetracesatrisk

      # Whoever asked for a search or a query has seen it fail.
      - alert: TidegateJobsFailing
        expr: max by (region, kind) (tidegate_background_jobs{state=~"failing|failed", kind!~"trace|query"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Jobs of the kind {{ $labels.kind }} fail in {{ $labels.region }}.
          runbook_url: docs/runbooks.md#tidegatejobsfailing

      - alert: TidegateJobsOverdue
        expr: max by (region) (tidegate_background_job_overdue_seconds) > 15 * 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A job in {{ $labels.region }} has waited {{ $value | humanizeDuration }} for a worker.
          runbook_url: docs/runbooks.md#tidegatejobsoverdue

      - alert: TidegateIngestionBehind
        expr: |-
          max by (region, code) (
            tidegate_alerts{code=~"jobs_late|source_failing|waits_unknown|ingestion_unhealthy"}
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Sources in {{ $labels.region }} are not read in time: {{ $labels.code }}."
          runbook_url: docs/runbooks.md#tidegateingestionbehind

  - name: tidegate-other
    rules:
      # Every code that no rule above stands for, so that a later release's are not missed.
      - alert: TidegateOtherAlert
        expr: |-
          max by (region, virtual_cluster, code) (
            tidegate_alerts{
              code!~"no_leader|stale_plan|late|parked|rewound",
              code!~"sizes_held|unknown_format|invalid_thresholds|invalid_overrides|unreadable_report",
              code!~"invalid_config|config_differs|restart_needed|thresholds_not_applied|second_consul",
              code!~"unknown_lag|slow_pattern|unreadable_partition|fallback|retention_risk|data_lost",
              code!~"max_consumers|max_units|over_budget|too_few_partitions|assignor_limit|no_cpu|pool_full|unschedulable",
              code!~"stuck_partition|open_transaction|hot_partition|no_gain|move_proposed|move_failed",
              code!~"crashing|roll_stopped|handler_hung|handler_failing|kafka_connection|query_failed|commit_failed",
              code!~"hpa_conflict|workload_unreadable|resize_failed|cannot_resize",
              code!~"hpa_missing|hpa_not_following|rollout_stalled|replicas_reset",
              code!~"launch_failed|pool_unreadable|pool_call_failed",
              code!~"node_silent|node_lost|consul_flapping|node_unhealthy|drain_stuck|replacement_blocked",
              code!~"destination_down|events_missing|rows_vanished|repair_needs_approval",
              code!~"table_rejects|changes_passed_over",
              code!~"audit_overdue|audit_incomplete|traces_shed|recorder_unhealthy",
              code!~"jobs_late|source_failing|waits_unknown|ingestion_unhealthy"
            }
          )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.virtual_cluster $labels.region }} has the alert {{ $labels.code }}."
          runbook_url: docs/runbooks.md#tidegateotheralert
