# Alert rules for `hetplan run`. Name this file under rule_files in prometheus.yml.
#
# They work with Listen= and with MetricsFile=, and tell clusters apart by the label `job`.
# Counters are stored, so they carry on at a standby. That is why max() comes before increase().
# A killed instance leaves its metrics file behind, so gauges count only while they are fresh.
# After a change, run: promtool test rules alerts-test.yml

groups:
  - name: hetplan
    rules:
      - alert: HetplanDown
        # The look back keeps it firing when nothing is left to scrape.
        expr: time() - max by (job) (max_over_time(hetplan_last_success_timestamp_seconds[7d])) > 120
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: hetplan has stopped, hangs, or cannot reach Slurm. Run `hetplan status --check`.

      - alert: HetplanMetricsMissing
        expr: absent_over_time(hetplan_last_success_timestamp_seconds[7d])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No active hetplan is scraped. Check Listen or MetricsFile, and the scrape job.

      - alert: HetplanSeveralActive
        expr: count by (job) (hetplan_up == 1 and time() - hetplan_last_success_timestamp_seconds < 120) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Several instances enforce at once. Stop all but one, or give each cluster a scrape job.

      - alert: HetplanStandbyLost
        # Every instance is a standby for a moment as it starts, so only one of over ten minutes counts.
        expr: >-
          max by (job) (count_over_time((hetplan_role{role="standby"} == 1)[1d:1m])) > 10
          unless max by (job) (hetplan_role{role="standby"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The standby has stopped or taken over, and no other is left.

      - alert: HetplanCommitmentOverdue
        expr: max by (job) (hetplan_overdue_commitments and time() - hetplan_last_success_timestamp_seconds < 120) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A commitment keeps its nodes past its timeout. See `hetplan status`.

      - alert: HetplanNodesStuck
        expr: max by (job) (hetplan_stuck_nodes and time() - hetplan_last_success_timestamp_seconds < 120) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A victim or its epilog does not leave its nodes. `hetplan status` names them.

      - alert: HetplanPaused
        expr: max by (job) (hetplan_paused and time() - hetplan_last_success_timestamp_seconds < 120) == 1
        for: 12h
        labels: {severity: warning}
        annotations:
          summary: hetplan has been paused for 12 hours. Run `hetplan resume`.

      - alert: HetplanEvictionsWasted
        # A single one happens whenever an owner cancels a job during its victims' grace.
        expr: >-
          increase(max by (job) (hetplan_wasted_evictions_total)[6h:]) > 5
          and increase(max by (job) (hetplan_wasted_evictions_total)[6h:])
            > 0.2 * increase(max by (job) (hetplan_evictions_total)[6h:])
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of the evictions of 6 hours were wasted. See `hetplan status --summary`.

      - alert: HetplanCapReached
        expr: increase(max by (job) (hetplan_declined_jobs_total{class="cap"})[1h:]) > 0
        labels: {severity: info}
        annotations:
          summary: A cap of hetplan.conf has left a job to Slurm. The log names both.

      - alert: HetplanCommandsRefused
        expr: increase(max by (job) (hetplan_refused_commands_total)[10m:]) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Slurm keeps refusing hetplan's commands. The log has its words.

      - alert: HetplanIterationsFailing
        expr: increase(max by (job) (hetplan_failed_iterations_total)[10m:]) > 5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Slurm's commands often get no answer, or the state cannot be written. See the log.

      - alert: HetplanIterationsSlow
        # A new job's head start is 15 seconds.
        expr: >-
          increase(max by (job) (hetplan_iteration_duration_seconds_sum)[15m:])
          / increase(max by (job) (hetplan_iteration_duration_seconds_count)[15m:]) > 10
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Iterations take over 10 seconds, so Slurm may preempt for a job before hetplan sees it.
