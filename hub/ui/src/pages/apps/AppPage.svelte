<script lang="ts">
  import { api, type AppId, at, ok } from '../../api/client';
  import { count } from '../../format';
  import { href, toApp, toResource, toTenant } from '../../links';
  import Fact from '../../parts/Fact.svelte';
  import Heading from '../../parts/Heading.svelte';
  import Loaded from '../../parts/Loaded.svelte';
  import Notice from '../../parts/Notice.svelte';
  import Status from '../../parts/Status.svelte';
  import Tabs from '../../parts/Tabs.svelte';
  import Time from '../../parts/Time.svelte';
  import { Resource } from '../../state/resource.svelte';
  import { session } from '../../state/session.svelte';
  import { tone } from '../../tone';
  import EventList from '../events/EventList.svelte';
  import Origin from '../sources/Origin.svelte';
  import Address from './Address.svelte';
  import AppActions from './AppActions.svelte';
  import Components from './Components.svelte';
  import Grid from './Grid.svelte';
  import Instances from './Instances.svelte';
  import Logs from './Logs.svelte';
  import Placement from './Placement.svelte';
  import Revisions from './Revisions.svelte';
  import Rollout from './Rollout.svelte';

  const { id, tab }: { id: AppId; tab: string } = $props();

  const app = new Resource(() => ok(api.GET('/api/v1/tenants/{tenant}/apps/{app}', at(id))));
</script>

<Heading
  title={id.name}
  above={[
    ['Apps', href(['apps'])],
    [id.tenant, toTenant(id.tenant)],
  ]}
>
  {#snippet badges()}
    {#if app.value}<Status state={app.value.phase} />{/if}
  {/snippet}
  {#if app.value && session.may('deployer', id.tenant)}<AppActions
      {id}
      revision={app.value.revision}
    />{/if}
</Heading>

<Loaded resource={app}>
  {#snippet children(app)}
    {#if app.phase !== 'healthy' && app.message && !app.rollout?.message.includes(app.message)}
      <Notice tone={tone(app.phase)}>{app.message}</Notice>
    {/if}
    <dl class="card flex flex-wrap gap-x-12 gap-y-4 p-4">
      <Fact label="Environment">{app.env}</Fact>
      <Fact label="Revision">{app.revision}</Fact>
      <Fact label="Deployed"><Time at={app.updatedAt} /></Fact>
      <Fact label="Clusters">
        {count(app.phases.healthy ?? 0)} of {count(app.clusterCount)} healthy
      </Fact>
      {#if app.urls[0]}<Fact label="Address"><Address url={app.urls[0]} /></Fact>{/if}
      {#if app.resources?.length}
        <Fact label="Resources">
          {#each app.resources as name (name)}
            <a class="link mr-2" href={toResource({ ...id, name })}>{name}</a>
          {/each}
        </Fact>
      {/if}
      {#if app.git}<Fact label="Git"><Origin git={app.git} /></Fact>{/if}
    </dl>
    {#if app.rollout && app.rollout.state !== 'complete'}<Rollout {id} rollout={app.rollout} />{/if}

    <Tabs
      tabs={['overview', 'instances', 'logs', 'revisions', 'placement', 'events']}
      current={tab}
      to={(tab) => toApp(id, tab)}
    />
    {#if tab === 'instances'}
      <Instances {id} />
    {:else if tab === 'logs'}
      <Logs {id} />
    {:else if tab === 'revisions'}
      <Revisions {id} />
    {:else if tab === 'placement'}
      <Placement {id} />
    {:else if tab === 'events'}
      <EventList scope={{ tenant: id.tenant, env: id.env, app: id.name }} />
    {:else}
      <Grid {id} />
      <Components {id} />
    {/if}
  {/snippet}
</Loaded>
