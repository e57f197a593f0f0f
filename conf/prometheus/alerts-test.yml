# Tests of alerts.yml: promtool test rules alerts-test.yml
#
# Samples begin at time 0. Each test lists all the alerts that fire, so it also finds false ones.

rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: run stops, and its port closes
    interval: 1m
    input_series:
      - {series: 'hetplan_up{job="a"}', values: 1x10 stale}
      - {series: 'hetplan_last_success_timestamp_seconds{job="a"}', values: 0+60x10 stale}
      - {series: 'hetplan_up{job="other"}', values: 1x60}
      - {series: 'hetplan_last_success_timestamp_seconds{job="other"}', values: 0+60x60}
    promql_expr_test:
      - {expr: &firing 'group by (alertname, job) (ALERTS{alertstate="firing"})', eval_time: 15m}
      - {expr: *firing, eval_time: 16m, exp_samples: &down [{labels: '{alertname="HetplanDown", job="a"}', value: 1}]}
      - {expr: *firing, eval_time: 60m, exp_samples: *down}

  - name: run stops, and the node exporter serves its last file
    interval: 1m
    input_series:
      - {series: 'hetplan_up{job="a"}', values: 1x10 0x49}
      - {series: 'hetplan_last_success_timestamp_seconds{job="a"}', values: 0+60x10 600x49}
      - {series: 'hetplan_stuck_nodes{job="a"}', values: 1x60}
    promql_expr_test:
      - {expr: *firing, eval_time: 60m, exp_samples: *down}

  - name: run is killed, so its file still says that it is up
    interval: 1m
    input_series:
      - {series: 'hetplan_up{job="a"}', values: 1x20}
      - {series: 'hetplan_last_success_timestamp_seconds{job="a"}', values: 0+60x10 600x9}
    promql_expr_test:
      - {expr: *firing, eval_time: 16m, exp_samples: *down}

  - name: a restart alerts nobody
    interval: 1m
    input_series:
      - {series: 'hetplan_up{job="a"}', values: 1x10 stale _ 0 1x46}
      - {series: 'hetplan_last_success_timestamp_seconds{job="a"}', values: 0+60x10 stale _ 0 840+60x46}
      - {series: 'hetplan_role{job="a", role="standby"}', values: 0x10 stale 1 0x47}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 60m}

  - name: the standby takes over with the counters, and the first instance leaves its file
    interval: 1m
    input_series:
      - {series: 'hetplan_up{job="a", instance="1"}', values: 1x60}
      - {series: 'hetplan_last_success_timestamp_seconds{job="a", instance="1"}', values: 0+60x20 1200x39}
      - {series: 'hetplan_stuck_nodes{job="a", instance="1"}', values: 0x18 1x41}
      - {series: 'hetplan_wasted_evictions_total{job="a", instance="1"}', values: 50x60}
      - {series: 'hetplan_evictions_total{job="a", instance="1"}', values: 60x60}
      - {series: 'hetplan_role{job="a", instance="2", role="standby"}', values: 1x20 0x39}
      - {series: 'hetplan_up{job="a", instance="2"}', values: _x21 1x39}
      - {series: 'hetplan_last_success_timestamp_seconds{job="a", instance="2"}', values: _x21 1260+60x39}
      - {series: 'hetplan_wasted_evictions_total{job="a", instance="2"}', values: _x21 50x39}
      - {series: 'hetplan_evictions_total{job="a", instance="2"}', values: _x21 60x39}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 35m}
      - {expr: *firing, eval_time: 36m, exp_samples: [{labels: '{alertname="HetplanStandbyLost", job="a"}', value: 1}]}

  - name: nothing is scraped
    interval: 1m
    promql_expr_test:
      - {expr: *firing, eval_time: 15m, exp_samples: [{labels: '{alertname="HetplanMetricsMissing"}', value: 1}]}

  - name: two instances enforce
    interval: 1m
    input_series:
      - {series: 'hetplan_up{job="a", instance="1"}', values: 1x5}
      - {series: 'hetplan_last_success_timestamp_seconds{job="a", instance="1"}', values: 0+60x5}
      - {series: 'hetplan_up{job="a", instance="2"}', values: 1x5}
      - {series: 'hetplan_last_success_timestamp_seconds{job="a", instance="2"}', values: 0+60x5}
    promql_expr_test:
      - {expr: *firing, eval_time: 5m, exp_samples: [{labels: '{alertname="HetplanSeveralActive", job="a"}', value: 1}]}

  - name: a pause is forgotten
    interval: 1m
    input_series:
      - {series: 'hetplan_up{job="a"}', values: 1x720}
      - {series: 'hetplan_last_success_timestamp_seconds{job="a"}', values: 0+60x720}
      - {series: 'hetplan_paused{job="a"}', values: 1x720}
    promql_expr_test:
      - {expr: *firing, eval_time: 11h}
      - {expr: *firing, eval_time: 12h, exp_samples: [{labels: '{alertname="HetplanPaused", job="a"}', value: 1}]}

  - name: cluster a is in every trouble, and cluster b has only what is usual
    interval: 1m
    input_series:
      - {series: 'hetplan_up{job="a"}', values: 1x60}
      - {series: 'hetplan_last_success_timestamp_seconds{job="a"}', values: 0+60x60}
      - {series: 'hetplan_overdue_commitments{job="a"}', values: 1x60}
      - {series: 'hetplan_stuck_nodes{job="a"}', values: 2x60}
      - {series: 'hetplan_evictions_total{job="a"}', values: 0+2x60}
      - {series: 'hetplan_wasted_evictions_total{job="a"}', values: 0+1x60}
      - {series: 'hetplan_declined_jobs_total{job="a", class="cap"}', values: 0x30 1x29}
      - {series: 'hetplan_refused_commands_total{job="a"}', values: 0+2x60}
      - {series: 'hetplan_failed_iterations_total{job="a"}', values: 0+2x60}
      - {series: 'hetplan_iteration_duration_seconds_sum{job="a"}', values: 0+45x60}
      - {series: 'hetplan_iteration_duration_seconds_count{job="a"}', values: 0+3x60}
      - {series: 'hetplan_up{job="b"}', values: 1x60}
      - {series: 'hetplan_last_success_timestamp_seconds{job="b"}', values: 0+60x60}
      - {series: 'hetplan_overdue_commitments{job="b"}', values: 0x58 1 1}
      - {series: 'hetplan_stuck_nodes{job="b"}', values: 0x50 1x9}
      - {series: 'hetplan_evictions_total{job="b"}', values: 0+10x60}
      - {series: 'hetplan_wasted_evictions_total{job="b"}', values: 0+1x60}
      - {series: 'hetplan_declined_jobs_total{job="b", class="cap"}', values: 3x60}
      - {series: 'hetplan_declined_jobs_total{job="b", class="no_fit"}', values: 0+1x60}
      - {series: 'hetplan_refused_commands_total{job="b"}', values: 0x54 40x5}
      - {series: 'hetplan_failed_iterations_total{job="b"}', values: 0x54 8x5}
      - {series: 'hetplan_iteration_duration_seconds_sum{job="b"}', values: 0+12x60}
      - {series: 'hetplan_iteration_duration_seconds_count{job="b"}', values: 0+12x60}
    promql_expr_test:
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="HetplanCommitmentOverdue", job="a"}', value: 1}
          - {labels: '{alertname="HetplanNodesStuck", job="a"}', value: 1}
          - {labels: '{alertname="HetplanEvictionsWasted", job="a"}', value: 1}
          - {labels: '{alertname="HetplanCapReached", job="a"}', value: 1}
          - {labels: '{alertname="HetplanCommandsRefused", job="a"}', value: 1}
          - {labels: '{alertname="HetplanIterationsFailing", job="a"}', value: 1}
          - {labels: '{alertname="HetplanIterationsSlow", job="a"}', value: 1}
