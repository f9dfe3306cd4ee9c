<script lang="ts">
  import { api, ok } from '../../api/client';
  import { shortId } from '../../format';
  import List from '../../parts/List.svelte';
  import Status from '../../parts/Status.svelte';
  import Time from '../../parts/Time.svelte';
  import { Listing } from '../../state/resource.svelte';

  const { cluster }: { cluster: string } = $props();

  const listing = new Listing(
    () => ({}),
    (query) =>
      ok(
        api.GET('/api/v1/clusters/{cluster}/allocations', { params: { path: { cluster }, query } }),
      ),
    { pace: 'polled' },
  );
</script>

<div class="card">
  <List
    {listing}
    columns={['Allocation', 'Status', 'Job', 'Namespace', 'Node', 'Created']}
    key={(it) => it.id}
    empty="Nomad has no allocations"
  >
    {#snippet row(allocation)}
      <td class="font-mono text-xs" title={allocation.id}>{shortId(allocation.id)}</td>
      <td><Status state={allocation.status} /></td><td>{allocation.job}</td><td>
        {allocation.namespace}
      </td><td>{allocation.node}</td>
      <td class="text-muted"><Time at={allocation.createdAt} /></td>
    {/snippet}
  </List>
</div>
