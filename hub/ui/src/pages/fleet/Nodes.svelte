<script lang="ts">
  import { api, ok } from '../../api/client';
  import { compute } from '../../format';
  import List from '../../parts/List.svelte';
  import Status from '../../parts/Status.svelte';
  import { Listing } from '../../state/resource.svelte';

  const { cluster }: { cluster: string } = $props();

  const listing = new Listing(
    () => ({}),
    (query) =>
      ok(api.GET('/api/v1/clusters/{cluster}/nodes', { params: { path: { cluster }, query } })),
    { pace: 'polled' },
  );
</script>

<div class="card">
  <List
    {listing}
    columns={['Node', 'Status', 'Address', 'Datacenter', 'Pool', 'Resources', 'Nomad']}
    key={(it) => it.id}
    empty="Nomad has no nodes"
  >
    {#snippet row(node)}
      <td class="font-medium">{node.name}</td>
      <td>
        <Status state={node.status} />
        {#if !node.eligible}<Status state={node.draining ? 'draining' : 'ineligible'} />{/if}
      </td>
      <td>{node.address}</td><td>{node.datacenter}</td><td>{node.nodePool}</td><td>
        {compute(node.resources)}
      </td><td>{node.version}</td>
    {/snippet}
  </List>
</div>
