cost: 0.1344
daemonSets:
- name: logs
  namespace: system
  requests:
    cpu: 50m
  rules: e3fd2e847423
existing: []
lowerBound: 0.1344
namespaces:
- cost: 0.1344
  namespace: shop
  pods: 5
order:
- shop/web-0
- shop/web-1
- shop/web-2
- shop/web-3
packings:
- capacityType: on-demand
  instanceType: t4g.medium
  instanceTypeOptions:
  - t4g.medium
  - t3a.medium
  labels:
    team: a
  nodeCount: 2
  nodes:
  - pods:
    - shop/web-0
  - pods:
    - shop/web-3
  optionPrices:
  - 0.0336
  - 0.0376
  podCount: 2
  pool: teams
  price: 0.0336
  resources:
    allocatable:
      cpu: 3860m
      ephemeral-storage: 34Gi
      memory: 6374Mi
      pods: "34"
    capacity:
      cpu: "4"
      ephemeral-storage: 40Gi
      memory: 8Gi
      pods: "34"
    daemonSets:
      cpu: 100m
      memory: "0"
      pods: "2"
    pods:
      cpu: "2"
      memory: 4Gi
      pods: "2"
  zone: us-east-1a
- capacityType: on-demand
  instanceType: t4g.medium
  instanceTypeOptions:
  - t4g.medium
  - t3a.medium
  labels:
    team: a
  nodeCount: 1
  nodes:
  - pods:
    - shop/web-1
  optionPrices:
  - 0.0336
  - 0.0376
  podCount: 1
  pool: teams
  price: 0.0336
  resources:
    allocatable:
      cpu: 1930m
      ephemeral-storage: 17Gi
      memory: 3187Mi
      pods: "17"
    capacity:
      cpu: "2"
      ephemeral-storage: 20Gi
      memory: 4Gi
      pods: "17"
    daemonSets:
      cpu: 50m
      memory: "0"
      pods: "1"
    pods:
      cpu: "1"
      memory: 2Gi
      pods: "1"
  zone: us-east-1b
- capacityType: on-demand
  instanceType: t4g.medium
  instanceTypeOptions:
  - t4g.medium
  - t3a.medium
  labels:
    team: a
  nodeCount: 1
  nodes:
  - pods:
    - shop/web-2
  optionPrices:
  - 0.0336
  - 0.0376
  podCount: 1
  pool: teams
  price: 0.0336
  resources:
    allocatable:
      cpu: 1930m
      ephemeral-storage: 17Gi
      memory: 3187Mi
      pods: "17"
    capacity:
      cpu: "2"
      ephemeral-storage: 20Gi
      memory: 4Gi
      pods: "17"
    daemonSets:
      cpu: 50m
      memory: "0"
      pods: "1"
    pods:
      cpu: "1"
      memory: 2Gi
      pods: "1"
  zone: us-east-1c
prices: built-in prices (AWS us-east-1, on-demand, 2026-07-06)
relaxed:
- kind: Preference
  pod: shop/web-0
  rule: preferred node affinity disk Exists
- kind: Preference
  pod: shop/web-1
  rule: preferred node affinity disk Exists
- kind: Preference
  pod: shop/web-2
  rule: preferred node affinity disk Exists
- kind: Preference
  pod: shop/web-3
  rule: preferred node affinity disk Exists
today:
  cost: 0.096
  nodes: 2
  unpriced:
  - worker-2
unschedulable:
- cause: Resources
  pod: shop/huge
  reason: it asks for cpu 9999, and the nearest, c6a.48xlarge in pool "teams", has
    room for cpu 191400m
  shortfalls:
  - offered: 191400m
    requested: "9999"
    resource: cpu
usage:
- fullest: memory
  resources:
    cpu:
      daemonSets: 0.025
      pods: 0.5
      reserve: 0.035
      waste: 0.44
    ephemeral-storage:
      daemonSets: 0
      pods: 0
      reserve: 0.15
      waste: 0.85
    memory:
      daemonSets: 0
      pods: 0.5
      reserve: 0.221924
      waste: 0.278076
    pods:
      daemonSets: 0.058823
      pods: 0.058824
      reserve: 0
      waste: 0.882353
- fullest: memory
  resources:
    cpu:
      daemonSets: 0.025
      pods: 0.5
      reserve: 0.035
      waste: 0.44
    ephemeral-storage:
      daemonSets: 0
      pods: 0
      reserve: 0.15
      waste: 0.85
    memory:
      daemonSets: 0
      pods: 0.5
      reserve: 0.221924
      waste: 0.278076
    pods:
      daemonSets: 0.058823
      pods: 0.058824
      reserve: 0
      waste: 0.882353
- fullest: memory
  resources:
    cpu:
      daemonSets: 0.025
      pods: 0.5
      reserve: 0.035
      waste: 0.44
    ephemeral-storage:
      daemonSets: 0
      pods: 0
      reserve: 0.15
      waste: 0.85
    memory:
      daemonSets: 0
      pods: 0.5
      reserve: 0.221924
      waste: 0.278076
    pods:
      daemonSets: 0.058823
      pods: 0.058824
      reserve: 0
      waste: 0.882353
version: 1
workloads:
- cost: 0.1344
  kind: Deployment
  name: web
  namespace: shop
  pods: 4
  requests:
    cpu: "4"
    memory: 8Gi
  rules: dd12836f82c5
- cost: 0
  kind: Pod
  name: huge
  namespace: shop
  pods: 1
  requests:
    cpu: "9999"
  unschedulable: 1
