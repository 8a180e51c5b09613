# dielb's configuration; dielb.yaml(5) describes every key.
#
# As shipped this file names no interface and no service, so dielbd does not start with it.
# Uncomment and edit the parts that you need, then:
#
#   dielbctl doctor                 check the file and the host
#   systemctl enable --now dielb    start
#   dielbctl status                 see the dies
#   systemctl reload dielb          apply later edits

## Where requests arrive and, in nat mode, replies.
#interfaces: [eth0]

## Prometheus metrics at http://ADDRESS:PORT/metrics.
#metrics: 127.0.0.1:9477

#services:
#  ## On the server itself, whose workers are pinned and share the ports with SO_REUSEPORT.
#  web:
#    listen: [0.0.0.0:80, "[::]:80", 0.0.0.0:443, "[::]:443"]
#    mode: local
#    dies: auto
#
#  ## On a front box, with IP forwarding on, that the servers' replies pass through. Firewall
#  ## rules on the box do not see this traffic: limit the clients here.
#  api:
#    listen: 192.0.2.10:8080
#    mode: nat
#    allow: [198.51.100.0/24]
#    check: {type: http, path: /health}
#    dies:
#      a: {targets: [10.2.0.10, 10.2.0.11]}
#      b: {targets: [10.2.0.12, 10.2.0.13]}
