<script lang="ts">
  import { api, type AppId, at, ok } from '../../api/client';
  import { shortId } from '../../format';
  import { toApp } from '../../links';
  import ClusterLink from '../../parts/ClusterLink.svelte';
  import Filter from '../../parts/Filter.svelte';
  import List from '../../parts/List.svelte';
  import Notice from '../../parts/Notice.svelte';
  import Remark from '../../parts/Remark.svelte';
  import Status from '../../parts/Status.svelte';
  import Time from '../../parts/Time.svelte';
  import { Listing } from '../../state/resource.svelte';
  import { route } from '../../state/route.svelte';

  import { imagesOf, noteOf, stateOf } from './instance';

  const { id }: { id: AppId } = $props();

  const listing = new Listing(
    () => ({ cluster: route.get('cluster'), component: route.get('component') }),
    ({ cluster, component, cursor }) =>
      ok(
        api.GET(
          '/api/v1/tenants/{tenant}/apps/{app}/instances',
          at(id, { cluster, component, cursor }),
        ),
      ),
    { pace: 'polled' },
  );
  const unreachable = $derived(listing.page.value?.unreachable ?? []);
</script>

{#if unreachable.length}
  <Notice tone="text-warn">
    Some instances are unknown.
    {#each unreachable as { cluster, message } (cluster)}<p>{cluster}: {message}</p>{/each}
  </Notice>
{/if}

<div class="card">
  <div class="filters">
    <Filter name="cluster" label="Cluster" />
    <Filter name="component" label="Component" />
  </div>
  <List
    {listing}
    columns={[
      'Instance',
      'State',
      'Component',
      'Revision',
      'Image',
      'Cluster',
      'Node',
      'Restarts',
      'Created',
      'Note',
      '',
    ]}
    key={(instance) => instance.id}
    empty="No instances"
  >
    {#snippet row(instance)}
      <td class="font-mono text-xs" title={instance.id}>{shortId(instance.id)}</td>
      <td><Status state={stateOf(instance)} /></td>
      <td>{instance.component}</td>
      <td>{instance.revision ?? ''}</td>
      <td class="max-w-56 truncate font-mono text-xs" title={imagesOf(instance)}>
        {imagesOf(instance)}
      </td>
      <td><ClusterLink name={instance.cluster} /></td>
      <td>{instance.node}</td>
      <td>{instance.tasks.reduce((sum, task) => sum + task.restarts, 0)}</td>
      <td class="text-muted"><Time at={instance.createdAt} /></td>
      <Remark text={noteOf(instance)} />
      <td>
        <a
          class="button small"
          href={toApp(id, 'logs', { cluster: instance.cluster, instance: shortId(instance.id) })}
        >
          Logs
        </a>
      </td>
    {/snippet}
  </List>
</div>
