groups:
  - name: coco-exporter
    rules:
      - alert: CocoLeaseLost
        expr: increase(coco_cluster_lease_losses_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A client died or was cut off. cocotop's Lost view says who, and what it held.
      - alert: CocoLongWait
        expr: coco_cluster_oldest_wait_seconds{kind=~"lock|semaphore"} > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A {{ $labels.kind }} in group {{ $labels.group }} has kept a caller waiting for over five minutes.
      - alert: CocoDeadlock
        expr: coco_cluster_deadlocks > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Holders wait for each other. cocotop shows the cycle.
      - alert: CocoStoreUnhealthy
        expr: coco_cluster_store_warnings > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Run cocotop doctor.
      - alert: CocoExporterBlind
        expr: coco_cluster_stale == 1 or absent(coco_cluster_stale)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The exporter is down or cannot follow the store, so the other alerts cannot fire.
  - name: coco-sdk
    rules:
      - alert: CocoHoldLost
        expr: sum without (kind, group) (increase(coco_losses_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Work lost its hold ({{ $labels.reason }}).
      - alert: CocoRenewalsFailing
        expr: increase(coco_renewals_total{outcome="failed"}[2m]) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Renewals keep failing, and holds will be lost if that goes on.
