groups:
- name: nodepack
  rules:
  - alert: NodepackHasNoLeader
    expr: absent(nodepack_leader == 1)
    for: 3m
    labels: {severity: critical}
    annotations: {summary: "No replica leads, so the pools that have opted in are handed back to Karpenter."}
  - alert: NodepackRefusesAPool
    expr: max by (pool) (nodepack_pool_refused) == 1
    for: 5m
    labels: {severity: warning}
    annotations: {summary: "Pool {{ $labels.pool }} asks to opt in and stays with Karpenter. Its events say why."}
  - alert: NodepackCannotReload
    expr: max(nodepack_reload_failing) == 1
    for: 10m
    labels: {severity: warning}
    annotations: {summary: "Older prices or pools are in use. The log says reloadFailed."}
  - alert: NodepackPodsWait
    expr: max by (cause) (nodepack_longest_wait_seconds{cause=~"Unplaced|Pending"}) > 900
    labels: {severity: warning}
    annotations: {summary: "A pod has had no node for 15 minutes. The log's waiting records say why."}
  - alert: NodepackCannotTerminate
    expr: max(nodepack_longest_wait_seconds{cause="Ending"}) > 900
    labels: {severity: warning}
    annotations: {summary: "A node that is done with has been paid for 15 minutes longer."}
  - alert: NodepackDriftIsBlocked
    expr: max(nodepack_longest_wait_seconds{cause="Blocked"}) > 86400
    labels: {severity: info}
    annotations: {summary: "A node has been outdated for a day. Its events say what keeps it."}
