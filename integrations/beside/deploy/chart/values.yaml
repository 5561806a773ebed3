# image is required. Build it from the Dockerfile beside this chart.
image: ""
# catalogConfigMap names the ConfigMap that holds catalog.json.gz.
catalogConfigMap: nodepack-catalog

# active buys and removes nodes in the pools that have opted in. Otherwise the controller only watches.
active: false
# steer binds pods to their planned nodes.
steer: false
# args are further flags, such as --survive=zone.
args: []

replicas: 2
resources:
  requests: {cpu: 500m, memory: 512Mi}
# runOnPools names NodePools whose nodes may run the controller. They must never opt in.
runOnPools: []
createNamespace: false

# monitoring adds a ServiceMonitor and the rules of alerts.yaml, for the Prometheus Operator.
monitoring:
  enabled: false
  labels: {}
