<script lang="ts">
  import { api, ok } from '../../api/client';
  import { compute, plural } from '../../format';
  import { href, toCluster } from '../../links';
  import Card from '../../parts/Card.svelte';
  import Empty from '../../parts/Empty.svelte';
  import Fact from '../../parts/Fact.svelte';
  import Heading from '../../parts/Heading.svelte';
  import Loaded from '../../parts/Loaded.svelte';
  import Notice from '../../parts/Notice.svelte';
  import Remark from '../../parts/Remark.svelte';
  import Status from '../../parts/Status.svelte';
  import Table from '../../parts/Table.svelte';
  import Tabs from '../../parts/Tabs.svelte';
  import Time from '../../parts/Time.svelte';
  import { Resource } from '../../state/resource.svelte';
  import { session } from '../../state/session.svelte';
  import { tone } from '../../tone';
  import AppList from '../apps/AppList.svelte';
  import EventList from '../events/EventList.svelte';
  import Allocations from './Allocations.svelte';
  import ClusterActions from './ClusterActions.svelte';
  import Jobs from './Jobs.svelte';
  import Labels from './Labels.svelte';
  import Nodes from './Nodes.svelte';

  const { name, tab }: { name: string; tab: string } = $props();

  const cluster = new Resource(() =>
    ok(api.GET('/api/v1/clusters/{cluster}', { params: { path: { cluster: name } } })),
  );
</script>

<Heading title={name} above={[['Fleet', href(['fleet'])]]}>
  {#snippet badges()}
    {#if cluster.value}<Status state={cluster.value.state} />{/if}
    {#if cluster.value?.cordon}<Status state={cluster.value.cordon.stage} />{/if}
  {/snippet}
  {#if cluster.value && session.may('admin')}<ClusterActions cluster={cluster.value} />{/if}
</Heading>

<Loaded resource={cluster}>
  {#snippet children({ state, message, lastSeen, capacity, labels, agents, cordon, leaving })}
    {const remaining = $derived(cordon?.remaining ?? leaving?.length)}
    {#if message}<Notice tone={tone(state)}>{message}</Notice>{/if}
    <dl class="card flex flex-wrap gap-x-12 gap-y-4 p-4">
      <Fact label="Last contact"><Time at={lastSeen} /></Fact>
      <Fact label="Nodes">{capacity?.nodes ?? '–'}</Fact>
      <Fact label="Capacity">{capacity ? compute(capacity.total) : '–'}</Fact>
      <Fact label="Held by other jobs">{capacity ? compute(capacity.unmanaged) : '–'}</Fact>
      <Fact label="Labels"><Labels {labels} /></Fact>
    </dl>
    {#if remaining}
      <Card title="{plural(remaining, 'app')} yet to leave">
        <Table columns={['App', 'State', 'Message']}>
          {#each [...(cordon?.apps ?? []), ...(leaving ?? [])] as it (it.app)}
            <tr>
              <td>{it.app}</td><td><Status state={it.state} /></td><Remark text={it.message} />
            </tr>
          {/each}
        </Table>
      </Card>
    {/if}

    <Tabs
      tabs={['agents', 'apps', 'nodes', 'jobs', 'allocations', 'events']}
      current={tab}
      to={(tab) => toCluster(name, tab)}
    />
    {#if tab === 'apps'}
      <AppList scope={{ cluster: name }} />
    {:else if tab === 'events'}
      <EventList scope={{ cluster: name }} />
    {:else if tab === 'nodes'}
      <Nodes cluster={name} />
    {:else if tab === 'jobs'}
      <Jobs cluster={name} />
    {:else if tab === 'allocations'}
      <Allocations cluster={name} />
    {:else}
      <div class="card">
        {#if agents.length}
          <Table columns={['Node', 'Version', 'Last contact', 'Problems']}>
            {#each agents as agent (agent)}
              {const refused = $derived(
                agent.refusedServices.map((it) => `${it.service}: ${it.reason}`),
              )}
              <tr>
                <td class="font-medium">
                  {agent.node}
                  {#if agent.writer}<span class="chip">writer</span>{/if}
                </td>
                <td>{agent.version}</td>
                <td class="text-muted"><Time at={agent.lastSeen} /></td>
                <Remark text={[...agent.problems, ...refused].join('; ') || 'None'} />
              </tr>
            {/each}
          </Table>
        {:else}
          <Empty title="No agent is connected">Apps that run here carry on without the hub.</Empty>
        {/if}
      </div>
    {/if}
  {/snippet}
</Loaded>
