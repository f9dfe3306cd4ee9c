# Needs these of the repository:
#   the variables NOMADPAAS_ADDR and NOMADPAAS_TENANT
#   the variable NOMADPAAS_CLI_URL, from which a build of `nomadpaas` can be downloaded
#   the secret NOMADPAAS_PLAN_TOKEN, from `nomadpaas key create plan --role planner --tenant TENANT`
# The pull request's own script gets that key, and with it can plan and nothing else.
name: Plan
on:
  pull_request:
    paths: ['apps/**', 'resources/**']
permissions:
  contents: read
jobs:
  plan:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - name: Install nomadpaas
        env:
          URL: ${{ vars.NOMADPAAS_CLI_URL }}
        run: |
          curl --fail --silent --show-error --location --create-dirs --output "$RUNNER_TEMP/bin/nomadpaas" "$URL"
          chmod +x "$RUNNER_TEMP/bin/nomadpaas"
          echo "$RUNNER_TEMP/bin" >>"$GITHUB_PATH"
      - name: Plan each environment
        env:
          NOMADPAAS_ADDR: ${{ vars.NOMADPAAS_ADDR }}
          NOMADPAAS_TENANT: ${{ vars.NOMADPAAS_TENANT }}
          NOMADPAAS_TOKEN: ${{ secrets.NOMADPAAS_PLAN_TOKEN }}
        run: bash .github/nomadpaas-plan.sh
