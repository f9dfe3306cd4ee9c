<script lang="ts">
  import { api, ok } from '../../api/client';
  import { href } from '../../links';
  import Empty from '../../parts/Empty.svelte';
  import Filter from '../../parts/Filter.svelte';
  import Heading from '../../parts/Heading.svelte';
  import Loaded from '../../parts/Loaded.svelte';
  import Pager from '../../parts/Pager.svelte';
  import { Listing } from '../../state/resource.svelte';
  import { route } from '../../state/route.svelte';
  import { session } from '../../state/session.svelte';
  import { PHASES } from '../../tone';
  import Services from './Services.svelte';

  const chosen = $derived({
    name: route.get('name'),
    tenant: route.get('tenant'),
    env: route.get('env'),
    phase: route.get('phase'),
  });
  const listing = new Listing(
    () => chosen,
    (query) => ok(api.GET('/api/v1/catalog', { params: { query } })),
  );
</script>

<Heading title="Catalog">
  {#if session.may('viewer')}<a class="button" href={href(['sources'])}>The fleet’s sources</a>{/if}
</Heading>

<div class="card">
  <div class="filters">
    <Filter name="name" label="Name" />
    <Filter name="tenant" label="Tenant" />
    <Filter name="env" label="Environment" />
    <Filter name="phase" label="Status" options={PHASES} />
  </div>
  <Loaded resource={listing.page}>
    {#snippet children({ items, next })}
      {#each new Set(items.map((it) => it.tenant)) as tenant (tenant)}
        <Services {tenant} services={items.filter((it) => it.tenant === tenant)} />
      {:else}
        <Empty title={Object.values(chosen).some(Boolean) ? 'Nothing matches' : 'Nothing yet'}>
          Every app and resource is here, in each of its environments.
        </Empty>
      {/each}
      <Pager bind:trail={() => listing.trail, (trail) => listing.turnTo(trail)} {next} />
    {/snippet}
  </Loaded>
</div>
