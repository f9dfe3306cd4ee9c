<script lang="ts">
  import { api, ok } from '../../api/client';
  import { count } from '../../format';
  import { toApp } from '../../links';
  import Filter from '../../parts/Filter.svelte';
  import List from '../../parts/List.svelte';
  import Shares from '../../parts/Shares.svelte';
  import Status from '../../parts/Status.svelte';
  import Time from '../../parts/Time.svelte';
  import { Listing } from '../../state/resource.svelte';
  import { route } from '../../state/route.svelte';
  import { PHASES } from '../../tone';
  import Address from './Address.svelte';

  const { scope = {} }: { scope?: { tenant?: string; cluster?: string } } = $props();

  const chosen = $derived({
    name: route.get('name'),
    tenant: route.get('tenant'),
    env: route.get('env'),
    phase: route.get('phase'),
  });
  const listing = new Listing(
    () => ({ ...chosen, ...scope }),
    (query) => ok(api.GET('/api/v1/apps', { params: { query } })),
  );
</script>

<div class="card">
  <div class="filters">
    <Filter name="name" label="Name" />
    {#if !scope.tenant}<Filter name="tenant" label="Tenant" />{/if}
    <Filter name="env" label="Environment" />
    <Filter name="phase" label="Status" options={PHASES} />
  </div>
  <List
    {listing}
    columns={['App', 'Status', 'Environment', 'Revision', 'Clusters', 'Address', 'Deployed']}
    key={toApp}
    empty={Object.values(chosen).some(Boolean) ? 'No app matches' : 'No apps yet'}
    hint="An app is one OAM file, deployed from the editor or with nomadpaas deploy."
  >
    {#snippet row(app)}
      <td>
        {#if !scope.tenant}<span class="text-muted">{app.tenant} /</span>{/if}
        <a class="link" href={toApp(app)}>{app.name}</a>
      </td>
      <td title={app.message}><Status state={app.phase} /></td>
      <td>{app.env}</td>
      <td>{app.revision}</td>
      <td>
        <div class="grid grid-cols-[5rem_auto] items-center gap-2">
          <Shares counts={app.phases} />
          <span class="text-xs text-muted">
            {count(app.phases.healthy ?? 0)}/{count(app.clusterCount)}
          </span>
        </div>
      </td>
      <td>
        {#if app.urls[0]}<Address url={app.urls[0]} />{:else}–{/if}
      </td>
      <td class="text-muted"><Time at={app.updatedAt} /></td>
    {/snippet}
  </List>
</div>
