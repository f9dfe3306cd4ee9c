<!-- @component The event log, which is also the audit trail. -->
<script lang="ts">
  import { api, ok } from '../../api/client';
  import { sentence } from '../../format';
  import { toApp, toResource, toTenant } from '../../links';
  import ClusterLink from '../../parts/ClusterLink.svelte';
  import Filter from '../../parts/Filter.svelte';
  import List from '../../parts/List.svelte';
  import Remark from '../../parts/Remark.svelte';
  import Time from '../../parts/Time.svelte';
  import { Listing } from '../../state/resource.svelte';
  import { route } from '../../state/route.svelte';
  import { tone } from '../../tone';

  type Scope = Partial<Record<'tenant' | 'env' | 'app' | 'cluster', string>>;

  const { scope = {} }: { scope?: Scope } = $props();

  const TEXTS = ['type', 'actor', 'tenant', 'app', 'cluster'] as const;
  const HOURS: Record<string, number> = { 'last hour': 1, 'last day': 24, 'last week': 168 };

  const since = $derived.by(() => {
    const hours = HOURS[route.get('time')];
    return hours ? new Date(Date.now() - hours * 3_600_000).toISOString() : undefined;
  });

  function filter() {
    const given = Object.fromEntries(TEXTS.map((name) => [name, route.get(name).trim()]));
    // The start of a type is enough.
    const type = given.type?.replace(/([^*,])(,|$)/g, '$1*$2');
    return { ...given, type, since, ...scope };
  }

  const listing = new Listing(filter, async (query) => {
    const page = await ok(
      api.GET('/api/v1/events', {
        params: { query: { ...query, cursor: Number(query.cursor) || undefined } },
      }),
    );
    // The same route gives the live stream, to those who ask for it.
    return page as Exclude<typeof page, string>;
  });

  const toneOf = (type: string) => tone(type.slice(type.indexOf('.') + 1));
  const pageOf = (type: string) => (type.startsWith('resource.') ? toResource : toApp);
</script>

<div class="card stacked">
  <div class="filters">
    {#each TEXTS.filter((name) => !(name in scope)) as name (name)}
      <Filter {name} label={sentence(name)} />
    {/each}
    <Filter name="time" label="Time" options={Object.keys(HOURS)} />
  </div>
  <List
    {listing}
    columns={['When', 'Type', 'About', 'Message', 'Actor']}
    key={(event) => event.id}
    empty="No event matches"
  >
    {#snippet row({ time, type, tenant, env, app, cluster, message, actor, address, requestId })}
      <td class="text-muted sm:min-w-24"><Time at={time} /></td>
      <td>
        <button class="chip {toneOf(type)}" onclick={() => route.set({ type })}>{type}</button>
      </td>
      <td>
        {#if tenant && env && app}
          <a class="link" href={pageOf(type)({ tenant, env, name: app })}>{tenant}/{env}/{app}</a>
        {:else if tenant}
          <a class="link" href={toTenant(tenant)}>{tenant}</a>
        {/if}
        {#if cluster}<ClusterLink name={cluster} />{/if}
      </td>
      <Remark text={message} />
      <td title={requestId && `Request ${requestId}`}>
        <button
          class="max-w-56 truncate align-bottom hover:underline"
          onclick={() => route.set({ actor })}
        >
          {actor}
        </button>
        {#if address}<span class="ml-1 text-xs text-muted">{address}</span>{/if}
      </td>
    {/snippet}
  </List>
</div>
