rule_files: [rules.yml]
tests:
  - name: all is well for ten minutes, and then nothing is
    interval: 1m
    input_series:
      - {series: coco_cluster_lease_losses_total, values: 0x10 1x10}
      - {series: 'coco_cluster_oldest_wait_seconds{kind="lock",group="nightly"}', values: 0x10 301+60x10}
      - {series: 'coco_cluster_oldest_wait_seconds{kind="election",group="other"}', values: 900+60x20}
      - {series: coco_cluster_deadlocks, values: 0x10 1x10}
      - {series: coco_cluster_store_warnings, values: 0x10 1x10}
      - {series: coco_cluster_stale, values: 0x10 1x10}
      - {series: 'coco_losses_total{kind="lock",group="other",reason="unrenewed"}', values: 0x10 1x10}
      - {series: 'coco_renewals_total{outcome="failed"}', values: 0x2 1x7 2+5x10}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 10m
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 17m
        exp_samples:
          - {labels: '{alertname="CocoLeaseLost"}', value: 1}
          - {labels: '{alertname="CocoLongWait"}', value: 1}
          - {labels: '{alertname="CocoDeadlock"}', value: 1}
          - {labels: '{alertname="CocoStoreUnhealthy"}', value: 1}
          - {labels: '{alertname="CocoExporterBlind"}', value: 1}
          - {labels: '{alertname="CocoHoldLost"}', value: 1}
          - {labels: '{alertname="CocoRenewalsFailing"}', value: 1}
  - name: there is no exporter
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples:
          - {labels: '{alertname="CocoExporterBlind"}', value: 1}
