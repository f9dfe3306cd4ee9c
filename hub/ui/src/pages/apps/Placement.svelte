<script lang="ts">
  import { api, type AppId, at, ok } from '../../api/client';
  import ClusterLink from '../../parts/ClusterLink.svelte';
  import Filter from '../../parts/Filter.svelte';
  import List from '../../parts/List.svelte';
  import Remark from '../../parts/Remark.svelte';
  import { Listing } from '../../state/resource.svelte';
  import { route } from '../../state/route.svelte';

  const { id }: { id: AppId } = $props();

  const listing = new Listing(
    () => ({ name: route.get('cluster') }),
    (query) => ok(api.GET('/api/v1/tenants/{tenant}/apps/{app}/placement', at(id, query))),
  );
</script>

<div class="card">
  <div class="filters"><Filter name="cluster" label="Cluster" /></div>
  <List
    {listing}
    columns={['Cluster', 'Picked', 'Why']}
    key={(it) => it.cluster}
    empty="No cluster matches"
  >
    {#snippet row({ cluster, picked, reason })}
      <td><ClusterLink name={cluster} /></td>
      <td class={picked ? 'font-medium text-good' : 'text-muted'}>{picked ? 'Yes' : 'No'}</td>
      <Remark text={reason} />
    {/snippet}
  </List>
</div>
