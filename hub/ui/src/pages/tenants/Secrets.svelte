<script lang="ts">
  import { api, ok } from '../../api/client';
  import { toApp } from '../../links';
  import Filter from '../../parts/Filter.svelte';
  import List from '../../parts/List.svelte';
  import Status from '../../parts/Status.svelte';
  import Time from '../../parts/Time.svelte';
  import { Listing } from '../../state/resource.svelte';
  import { route } from '../../state/route.svelte';

  const { tenant }: { tenant: string } = $props();

  const env = $derived(route.get('env') || 'default');
  const listing = new Listing(
    () => ({ env, name: route.get('name') }),
    (query) =>
      ok(api.GET('/api/v1/tenants/{tenant}/secrets', { params: { path: { tenant }, query } })),
  );
</script>

<div class="card">
  <div class="filters">
    <Filter name="name" label="Name" />
    <Filter name="env" label="Environment: default" />
  </div>
  <List
    {listing}
    columns={['Secret', 'Status', 'Keys', 'Used by', 'Changed']}
    key={(secret) => secret.path}
    empty="No secrets in {env}"
    hint="Set keys with nomadpaas secret set, and drop them with secret unset. The values are never shown."
  >
    {#snippet row({ path, phase, message, keys, usedBy, updatedAt })}
      <td class="font-medium">{path}</td>
      <td title={message}><Status state={phase} /></td>
      <td class="whitespace-normal">
        {#each keys as key (key)}<span class="chip mr-1">{key}</span>{/each}
      </td>
      <td>
        {#each usedBy as name (name)}<a class="link mr-2" href={toApp({ tenant, env, name })}>
            {name}
          </a>{:else}–{/each}
      </td>
      <td class="text-muted"><Time at={updatedAt} /></td>
    {/snippet}
  </List>
</div>
