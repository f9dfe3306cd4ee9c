#!/usr/bin/env bash
# Shows what merging would do in each apps/ENV and resources/ENV, and fails if the hub would refuse
# any of it. Run it beside those folders, with NOMADPAAS_ADDR, NOMADPAAS_TOKEN and NOMADPAAS_TENANT set.
set -euo pipefail
shopt -s nullglob globstar nocaseglob

environments=$(for folder in {resources,apps}/*/; do basename "$folder"; done | sort -u)
status=0
for environment in $environments; do
  files=()
  for file in {resources,apps}/"$environment"/**/*.{yaml,yml,json}; do
    files+=(--file "$file")
  done
  if ((${#files[@]})); then
    echo "== $environment"
    nomadpaas plan --env "$environment" "${files[@]}" || status=1
  fi
done
exit "$status"
