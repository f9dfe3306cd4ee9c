<script lang="ts">
  import { api, ok } from '../../api/client';
  import { count, cpu, memory } from '../../format';
  import { href, toEditor, toTenant } from '../../links';
  import Ask from '../../parts/Ask.svelte';
  import Confirm from '../../parts/Confirm.svelte';
  import Fact from '../../parts/Fact.svelte';
  import Heading from '../../parts/Heading.svelte';
  import Loaded from '../../parts/Loaded.svelte';
  import Notice from '../../parts/Notice.svelte';
  import Status from '../../parts/Status.svelte';
  import Tabs from '../../parts/Tabs.svelte';
  import { Resource } from '../../state/resource.svelte';
  import { route } from '../../state/route.svelte';
  import { session } from '../../state/session.svelte';
  import { tone } from '../../tone';
  import AppList from '../apps/AppList.svelte';
  import EventList from '../events/EventList.svelte';
  import SourceList from '../sources/SourceList.svelte';
  import Certificates from './Certificates.svelte';
  import Keys from './Keys.svelte';
  import Quota from './Quota.svelte';
  import Secrets from './Secrets.svelte';
  import TenantForm from './TenantForm.svelte';

  const { name, tab }: { name: string; tab: string } = $props();

  const path = $derived({ tenant: name });
  const tenant = new Resource(() => ok(api.GET('/api/v1/tenants/{tenant}', { params: { path } })));
  const keys = $derived(session.may('owner', name) ? ['keys'] : []);

  function remove(field: (name: string) => string) {
    const query = { force: Boolean(field('force')) };
    return ok(api.DELETE('/api/v1/tenants/{tenant}', { params: { path, query } }));
  }
</script>

<Heading title={name} above={[['Tenants', href(['tenants'])]]}>
  {#snippet badges()}{#if tenant.value}<Status state={tenant.value.phase} />{/if}{/snippet}
  {#if tenant.value && session.may('admin')}
    <TenantForm tenant={tenant.value} />
    <Ask
      label="Delete"
      title="Delete {name}"
      kind="danger"
      act={remove}
      then={() => route.go(href(['tenants']))}
    >
      <p>Its keys, secrets and volumes go from every cluster. This cannot be undone.</p>
      <label class="flex gap-2"><input type="checkbox" name="force" />Delete its apps too</label>
      <Confirm {name} />
    </Ask>
  {/if}
  {#if tenant.value && session.may('deployer', name)}
    <a class="button primary" href={toEditor({ tenant: name })}>New app</a>
  {/if}
</Heading>

<Loaded resource={tenant}>
  {#snippet children({ phase, message, domain, usage, quotas })}
    {#if phase !== 'healthy' && message}<Notice tone={tone(phase)}>{message}</Notice>{/if}
    <dl class="card grid grid-cols-2 gap-x-8 gap-y-4 p-4 md:grid-cols-4">
      <Fact label="Domain">{domain}</Fact>
      <Fact label="CPU">
        <Quota label="CPU" used={usage.cpuMhz} limit={quotas.cpuMhz} unit={cpu} />
      </Fact>
      <Fact label="Memory">
        <Quota label="Memory" used={usage.memoryMb} limit={quotas.memoryMb} unit={memory} />
      </Fact>
      <Fact label="Apps">
        <Quota label="Apps" used={usage.apps} limit={quotas.apps} unit={count} />
      </Fact>
    </dl>

    <Tabs
      tabs={['apps', 'sources', 'secrets', 'certificates', ...keys, 'events']}
      current={tab}
      to={(tab) => toTenant(name, tab)}
    />
    {#if tab === 'sources'}
      <SourceList tenant={name} />
    {:else if tab === 'secrets'}
      <Secrets tenant={name} />
    {:else if tab === 'certificates'}
      <Certificates tenant={name} />
    {:else if tab === 'keys' && keys.length}
      <Keys tenant={name} />
    {:else if tab === 'events'}
      <EventList scope={{ tenant: name }} />
    {:else}
      <AppList scope={{ tenant: name }} />
    {/if}
  {/snippet}
</Loaded>
