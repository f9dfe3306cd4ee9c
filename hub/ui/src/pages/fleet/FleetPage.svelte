<script lang="ts">
  import { api, ok } from '../../api/client';
  import { compute, count, plural, sentence } from '../../format';
  import ClusterLink from '../../parts/ClusterLink.svelte';
  import Empty from '../../parts/Empty.svelte';
  import Filter from '../../parts/Filter.svelte';
  import Heading from '../../parts/Heading.svelte';
  import List from '../../parts/List.svelte';
  import Status from '../../parts/Status.svelte';
  import Time from '../../parts/Time.svelte';
  import { Listing, Resource } from '../../state/resource.svelte';
  import { route } from '../../state/route.svelte';
  import { session } from '../../state/session.svelte';
  import { tone } from '../../tone';
  import Enrol from './Enrol.svelte';
  import Labels from './Labels.svelte';
  import Regions from './Regions.svelte';

  const STATES = ['online', 'degraded', 'offline', 'pending'] as const;

  const summary = new Resource(() => ok(api.GET('/api/v1/fleet/summary')));
  const clusters = new Listing(
    () => ({
      name: route.get('name'),
      label: route.get('label'),
      state: route.get('state'),
      version: route.get('version'),
    }),
    (query) => ok(api.GET('/api/v1/fleet', { params: { query } })),
  );
  const isEmpty = $derived(summary.value?.total.clusters === 0);
</script>

<Heading title="Fleet">
  {#if session.may('admin')}<Enrol />{/if}
</Heading>

{#if summary.value && !isEmpty}
  {const { total, regions } = $derived(summary.value)}
  <div class="grid grid-cols-4 gap-2 sm:gap-3 xl:grid-cols-6">
    {#each STATES as state (state)}
      <button
        class="card px-2.5 py-3 text-left sm:px-4 hover:border-accent aria-pressed:border-accent"
        aria-pressed={route.get('state') === state}
        onclick={() => route.set({ state: route.get('state') === state ? '' : state })}
      >
        <span class="block text-xs text-muted">{sentence(state)}</span>
        <span
          class="text-lg font-semibold sm:text-2xl {total[state] ? tone(state) : 'text-muted/60'}"
        >
          {count(total[state])}
        </span>
      </button>
    {/each}
    <div class="card col-span-full px-4 py-3 xl:col-span-2">
      <p class="text-xs text-muted">
        {plural(total.nodes, 'node')}, {plural(total.agents, 'agent')}
      </p>
      <p class="text-lg font-semibold sm:text-2xl">{compute(total.capacity)}</p>
    </div>
  </div>
  <Regions {regions} />
{/if}

<section class="card" aria-label="Clusters">
  {#if isEmpty}
    <Empty title="No clusters yet">
      Once an admin has enrolled a Nomad cluster, apps can run on it.
    </Empty>
  {:else}
    <div class="filters">
      <Filter name="name" label="Name" />
      <Filter name="label" label="Labels: cloud=aws,!spot" />
      <Filter name="state" label="State" options={STATES} />
      <Filter name="version" label="Version" options={Object.keys(summary.value?.versions ?? {})} />
    </div>
    <List
      listing={clusters}
      columns={['Cluster', 'State', 'Last contact', 'Capacity', 'Agents', 'Labels']}
      key={(cluster) => cluster.name}
      empty="No cluster matches"
    >
      {#snippet row({ name, state, message, cordon, lastSeen, capacity, agents, labels })}
        <td><ClusterLink {name} /></td>
        <td title={message}>
          <Status {state} />
          {#if cordon}<Status state={cordon.stage} />{/if}
        </td>
        <td class="min-w-28 text-muted"><Time at={lastSeen} /></td>
        <td>{capacity ? `${plural(capacity.nodes, 'node')} · ${compute(capacity.total)}` : '–'}</td>
        <td>
          {agents.length}
          {#each new Set(agents.map((agent) => agent.version)) as version (version)}
            <span class="ml-1 text-muted">v{version}</span>
          {/each}
        </td>
        <td><Labels {labels} /></td>
      {/snippet}
    </List>
  {/if}
</section>
