interfaces: [eth0, eth1]
xdp-mode: auto
max-flows: 1000000
metrics: 127.0.0.1:9477
die-unit: cache
control-group: dielb
services:
  web: &web
    listen: [192.0.2.10:80, "[2001:db8::10]:80"]
    allow: [0.0.0.0/0, "::/0"]
    deny: 198.51.100.0/24
    mode: nat
    policy: pending
    pending-timeout: 2s
    idle-timeout: 3h
    slow-start: 1.5s
    check: {type: http, interval: 500ms, timeout: 1s, fall: 3, rise: 2, port: 81, path: /, host: a.example, status: 200-299}
    dies:
      a:
        targets: [10.2.0.10:8080, "2001:db8:2::10"]
        weight: 10
        agent: 10.2.0.10:7777
  dns:
    <<: *web
    listen: 0.0.0.0:53
    protocol: udp
    mode: local
    steer: on
    tunnel-from: 10.9.0.0/24
    check: {send: ping}
    dies:
      0:
      1:
        cpus: 0-7,64-71
  own: {listen: 192.0.2.11:80, mode: local, dies: auto}
