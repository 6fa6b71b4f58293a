coco.lock.enabled: true
coco.lock.etcd.key-prefix: /${APP_ENV}/billing/
---
spring.config.activate.on-profile: local
coco.lock.store-type: in-memory
coco.lock.etcd.key-prefix: /local/
