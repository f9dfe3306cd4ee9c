# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy fleet raises nothing, and each fault raises its own alert
    interval: 1m
    # All is well for 30 minutes, and then all goes wrong.
    input_series:
      - {series: 'up{job="nomadpaas-hub"}', values: 1+0x30 0+0x70}
      - {series: 'up{job="nomadpaas-agent"}', values: 1+0x30 0+0x70}
      - {series: 'nomadpaas_hub_store_commits_total{outcome="failed"}', values: 0+0x30 1+1x70}
      - {series: 'nomadpaas_hub_http_requests_total{status="200"}', values: 0+10x101}
      - {series: 'nomadpaas_hub_http_requests_total{status="503"}', values: 0+0x30 1+1x70}
      - {series: 'nomadpaas_hub_propagation_seconds_bucket{le="1.0"}', values: 0+1x30 30+0x70}
      - {series: 'nomadpaas_hub_propagation_seconds_bucket{le="15.0"}', values: 0+1x101}
      - {series: 'nomadpaas_hub_propagation_seconds_bucket{le="+Inf"}', values: 0+1x101}
      - {series: 'nomadpaas_hub_clusters{state="online"}', values: 9+0x101}
      - {series: 'nomadpaas_hub_clusters{state="offline"}', values: 0+0x30 1+0x70}
      - {series: 'nomadpaas_hub_apps{phase="healthy"}', values: 9+0x101}
      - {series: 'nomadpaas_hub_apps{phase="failed"}', values: 0+0x30 1+0x70}
      - {series: nomadpaas_hub_removals_unconfirmed, values: 0+0x30 1+0x70}
      - {series: nomadpaas_agent_link_up, values: 1+0x30 0+0x70}
      - {series: 'nomadpaas_agent_writer{cluster="aws",instance="a"}', values: 1+0x30 0+0x70}
      - {series: 'nomadpaas_agent_writer{cluster="aws",instance="b"}', values: 0+0x101}
      - {series: nomadpaas_agent_problems, values: 0+0x30 1+0x70}
      - {series: 'nomadpaas_agent_calls_total{server="nomad",outcome="answered"}', values: 0+1x101}
      - {series: 'nomadpaas_agent_calls_total{server="nomad",outcome="unreachable"}', values: 0+0x30 1+1x70}
      - {series: 'nomadpaas_agent_drift_repairs_total{kind="app"}', values: 0+0x30 1+1x70}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 29m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 100m
        exp_samples:
          - {labels: '{alertname="NomadPaaSHubDown"}', value: 1}
          - {labels: '{alertname="NomadPaaSStoreFailing"}', value: 1}
          - {labels: '{alertname="NomadPaaSApiErrors"}', value: 1}
          - {labels: '{alertname="NomadPaaSSlowPropagation"}', value: 1}
          - {labels: '{alertname="NomadPaaSClustersUnwell"}', value: 1}
          - {labels: '{alertname="NomadPaaSAppsUnwell"}', value: 1}
          - {labels: '{alertname="NomadPaaSRemovalsStuck"}', value: 1}
          - {labels: '{alertname="NomadPaaSAgentDown"}', value: 1}
          - {labels: '{alertname="NomadPaaSAgentCutOff"}', value: 1}
          - {labels: '{alertname="NomadPaaSNoWriter"}', value: 1}
          - {labels: '{alertname="NomadPaaSAgentProblem"}', value: 1}
          - {labels: '{alertname="NomadPaaSCallsFailing"}', value: 1}
          - {labels: '{alertname="NomadPaaSDriftFight"}', value: 1}
