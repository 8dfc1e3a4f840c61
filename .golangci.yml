version: "2"

run:
  tests: true
  timeout: 30m
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    # Imports go down the table in docs/design.md. Each rule keeps one folder from those below it.
    depguard:
      rules:
        dev:
          files: ["!$test", "!**/internal/dev/**", "!**/cmd/marathon-sim/**"]
          deny: [{pkg: github.com/marathonlb/marathon-lb/internal/dev, desc: it ships in no product binary}]
        cli:
          files: ["!$test", "**/internal/{kube,balancer,source,marathonapi,proxy,certs,conf,problem,logging,textfile,schedule}/**", &public "${config-path}/{haproxy,labels,marathon,templates,zdd}/**"]
          deny: [{pkg: github.com/marathonlb/marathon-lb/internal/cli, desc: it is higher in the table}]
        kube:
          files: ["!$test", "**/internal/{balancer,source,marathonapi,proxy,certs,conf,problem,logging,textfile,schedule}/**", *public, "**/internal/cli/**"]
          deny: [{pkg: github.com/marathonlb/marathon-lb/internal/kube, desc: it is higher in the table}]
        balancer:
          files: ["!$test", "**/internal/{source,marathonapi,proxy,certs,conf,problem,logging,textfile,schedule}/**", *public]
          list-mode: lax
          allow: [github.com/marathonlb/marathon-lb/internal/balancer/remote] # a client, which imports nothing of ours
          deny: [{pkg: github.com/marathonlb/marathon-lb/internal/balancer, desc: it is higher in the table}]
        source:
          files: ["!$test", "**/internal/{marathonapi,proxy,certs,conf,problem,logging,textfile,schedule}/**"]
          deny: [{pkg: github.com/marathonlb/marathon-lb/internal/source, desc: it is higher in the table}]
        marathonapi:
          files: ["!$test", "**/internal/{proxy,certs,conf,problem,logging,textfile,schedule}/**"]
          deny: [{pkg: github.com/marathonlb/marathon-lb/internal/marathonapi, desc: it is higher in the table}]
        proxy:
          files: ["!$test", "**/internal/{certs,conf,problem,logging,textfile,schedule}/**"]
          deny: [{pkg: github.com/marathonlb/marathon-lb/internal/proxy, desc: it is higher in the table}]
        certs:
          files: ["!$test", "**/internal/{conf,problem,logging,textfile,schedule}/**"]
          deny: [{pkg: github.com/marathonlb/marathon-lb/internal/certs, desc: it is higher in the table}]
        conf:
          files: ["!$test", "**/internal/{problem,logging,textfile,schedule}/**"]
          deny: [{pkg: github.com/marathonlb/marathon-lb/internal/conf, desc: it is higher in the table}]
        problem:
          files: ["!$test", "**/internal/{logging,textfile,schedule}/**"]
          deny: [{pkg: github.com/marathonlb/marathon-lb/internal/problem, desc: it is higher in the table}]
        marathon:
          files: ["!$test", "**/internal/{proxy,certs,conf,problem,logging,textfile,schedule}/**"]
          deny:
            - {pkg: github.com/marathonlb/marathon-lb/haproxy, desc: this code knows nothing of Marathon}
            - {pkg: github.com/marathonlb/marathon-lb/labels, desc: this code knows nothing of Marathon}
            - {pkg: github.com/marathonlb/marathon-lb/marathon, desc: this code knows nothing of Marathon}
            - {pkg: github.com/marathonlb/marathon-lb/templates, desc: this code knows nothing of Marathon}
            - {pkg: github.com/marathonlb/marathon-lb/zdd, desc: this code knows nothing of Marathon}
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt
