server:
  port: 8080
coco:
  lock:
    enabled: true
    lease: 30s
    wait: 0s
    poll-interval: 50ms
    watchdog-enabled: true
    watchdog-interval: 10s
    etcd:
      endpoints: [etcd-0.etcd:2379, etcd-1.etcd:2379, etcd-2.etcd:2379]
      key-prefix: /billing/
