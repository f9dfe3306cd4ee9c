<script lang="ts">
  import { api, type AppId, ok } from '../../api/client';
  import { href, toApp, toGraph } from '../../links';
  import ClusterLink from '../../parts/ClusterLink.svelte';
  import Fact from '../../parts/Fact.svelte';
  import Heading from '../../parts/Heading.svelte';
  import Loaded from '../../parts/Loaded.svelte';
  import Notice from '../../parts/Notice.svelte';
  import Status from '../../parts/Status.svelte';
  import Time from '../../parts/Time.svelte';
  import { Resource } from '../../state/resource.svelte';
  import { tone } from '../../tone';
  import EventList from '../events/EventList.svelte';
  import Origin from '../sources/Origin.svelte';
  import Readiness from './Readiness.svelte';

  const { id }: { id: AppId } = $props();
  const { tenant, env, name } = $derived(id);

  const claim = new Resource(() => {
    const params = { path: { tenant, resource: name }, query: { env } };
    return ok(api.GET('/api/v1/tenants/{tenant}/resources/{resource}', { params }));
  });
</script>

<Heading
  title={name}
  above={[
    ['Catalog', href(['catalog'])],
    [tenant, href(['catalog'], { tenant })],
    [env, toGraph(tenant, env)],
  ]}
>
  {#snippet badges()}{#if claim.value}<Status state={claim.value.phase} />{/if}{/snippet}
</Heading>

<Loaded resource={claim}>
  {#snippet children(it)}
    {#if it.phase !== 'healthy' && it.message}<Notice tone={tone(it.phase)}>
        {it.message}
      </Notice>{/if}
    {#if it.classChanged}
      <Notice tone="text-warn">Its class has changed. Deploy the claim again to follow.</Notice>
    {/if}
    <dl class="card flex flex-wrap gap-x-12 gap-y-4 p-4">
      <Fact label="Class">{it.class}</Fact>
      <Fact label="Resource"><Readiness ready={it.ready} synced={it.synced} /></Fact>
      <Fact label="Cluster">
        {#if it.cluster}<ClusterLink name={it.cluster} />{:else}–{/if}
      </Fact>
      <Fact label="Deployed"><Time at={it.updatedAt} /></Fact>
      {#if it.git}<Fact label="Git"><Origin git={it.git} /></Fact>{/if}
      <Fact label="On deletion">{it.deletionPolicy}</Fact>
      <Fact label="Used by">
        {#each it.usedBy as app (app)}
          <a class="link mr-2" href={toApp({ tenant, env, name: app })}>{app}</a>
        {:else}–{/each}
      </Fact>
      <Fact label="Parameters">
        {#each Object.entries(it.parameters) as [key, value] (key)}
          <span class="chip mr-1" title={String(value)}>{key}={value}</span>
        {:else}–{/each}
      </Fact>
    </dl>
    <EventList scope={{ tenant, env, app: name }} />
  {/snippet}
</Loaded>
