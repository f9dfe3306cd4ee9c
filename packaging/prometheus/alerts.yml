# For hubs that are scraped as the job nomadpaas-hub, and agents as nomadpaas-agent.
# Every replica reports the whole fleet, so the fleet's gauges are read with max.
groups:
  - name: nomadpaas-hub
    rules:
      - alert: NomadPaaSHubDown
        expr: absent(up{job="nomadpaas-hub"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No hub answers. Apps keep running; deploys and status wait.

      - alert: NomadPaaSStoreFailing
        expr: increase(nomadpaas_hub_store_commits_total{outcome="failed"}[5m]) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write to its store. Its log has the cause."

      - alert: NomadPaaSApiErrors
        expr: |
          sum by (instance) (rate(nomadpaas_hub_http_requests_total{status=~"5.."}[5m]))
            / sum by (instance) (rate(nomadpaas_hub_http_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its requests."

      - alert: NomadPaaSSlowPropagation
        expr: histogram_quantile(0.99, sum by (le) (rate(nomadpaas_hub_propagation_seconds_bucket[10m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Changes take over 5 s to reach connected agents.

      - alert: NomadPaaSClustersUnwell
        expr: max by (state) (nomadpaas_hub_clusters{state=~"degraded|offline"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Clusters are {{ $labels.state }}: {{ $value }}."
          description: GET /api/v1/fleet?state={{ $labels.state }} names them, with the cause.

      - alert: NomadPaaSAppsUnwell
        expr: max by (phase) (nomadpaas_hub_apps{phase=~"degraded|rolledBack|failed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Apps are {{ $labels.phase }}: {{ $value }}."
          description: GET /api/v1/apps?phase={{ $labels.phase }} names them, with the cause.

      - alert: NomadPaaSRemovalsStuck
        expr: max(nomadpaas_hub_removals_unconfirmed) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Removals have waited for an hour, for a cluster that is offline, held or over its budget.

  - name: nomadpaas-agent
    rules:
      - alert: NomadPaaSAgentDown
        expr: up{job="nomadpaas-agent"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer, so its node's routes may be stale."

      - alert: NomadPaaSAgentCutOff
        expr: nomadpaas_agent_link_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} works without the hub."

      # Give each agent's target the label `cluster`.
      - alert: NomadPaaSNoWriter
        expr: max by (cluster) (nomadpaas_agent_writer) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No agent of {{ $labels.cluster }} is the writer, so nothing is deployed or repaired there.

      - alert: NomadPaaSAgentProblem
        expr: nomadpaas_agent_problems > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a problem, which `nomadpaas-agent status` shows."

      - alert: NomadPaaSCallsFailing
        expr: |
          sum by (instance, server) (rate(nomadpaas_agent_calls_total{outcome=~"failed|unreachable"}[5m]))
            / sum by (instance, server) (rate(nomadpaas_agent_calls_total[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} fails {{ $value | humanizePercentage }} of the calls of {{ $labels.instance }}."

      - alert: NomadPaaSDriftFight
        expr: increase(nomadpaas_agent_drift_repairs_total[30m]) > 10
        labels: {severity: warning}
        annotations:
          summary: Something keeps changing what {{ $labels.instance }} puts back. See the events {{ $labels.kind }}.drift.
