<script lang="ts">
  import { api, ok } from '../../api/client';
  import { href } from '../../links';
  import Card from '../../parts/Card.svelte';
  import Empty from '../../parts/Empty.svelte';
  import Filter from '../../parts/Filter.svelte';
  import Heading from '../../parts/Heading.svelte';
  import Loaded from '../../parts/Loaded.svelte';
  import Pager from '../../parts/Pager.svelte';
  import { Listing } from '../../state/resource.svelte';
  import { route } from '../../state/route.svelte';
  import Graph from './Graph.svelte';

  const { tenant, env }: { tenant: string; env: string } = $props();

  const listing = new Listing(
    () => ({ tenant, env, name: route.get('name') }),
    (query) => ok(api.GET('/api/v1/catalog', { params: { query } })),
  );
</script>

<Heading
  title={env}
  above={[
    ['Catalog', href(['catalog'])],
    [tenant, href(['catalog'], { tenant })],
  ]}
/>

<Card title="What depends on what">
  {#snippet actions()}<Filter name="name" label="Name" />{/snippet}
  <Loaded resource={listing.page}>
    {#snippet children({ items, next })}
      {#if items.length}
        <Graph {tenant} {env} entries={items.flatMap((it) => it.environments)} />
      {:else}
        <Empty title="No app or resource was found" />
      {/if}
      <Pager bind:trail={() => listing.trail, (trail) => listing.turnTo(trail)} {next} />
    {/snippet}
  </Loaded>
</Card>
